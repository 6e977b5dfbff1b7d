"""The world `attributes`: every combination of some attributes' values, as one-hot vectors."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from string import ascii_lowercase
from typing import Any

import numpy as np
import torch
from torch import Tensor

from signalry.core import SignalryError
from signalry.worlds.concepts.kinds import KindScheme
from signalry.worlds.concepts.rules import MAX_KINDS, identity_of
from signalry.worlds.concepts.scheme import Scheme, Unsplit
from signalry.worlds.dataset import Dataset
from signalry.worlds.inputs.sources import InputSource, InputSpec
from signalry.worlds.item import MAX_VALUES, Attributes, Item
from signalry.worlds.split import SplitPlan
from signalry.worlds.world import World, dataset_of

_SOURCE = "the world of attributes"


class Combinations(World):
    """Attributes are named a, b, c, and their values a0, a1, so that each value is its own word."""

    def __init__(self, *, attributes: int = 2, values: int | list[int] = 10) -> None:
        sizes = [values] * attributes if isinstance(values, int) else values
        names, digits = list(ascii_lowercase[:attributes]), len(str(max(sizes) - 1))
        pairs = zip(names, sizes, strict=True)
        spelled = [[f"{name}{n:0{digits}}" for n in range(size)] for name, size in pairs]
        codes = np.indices(sizes).reshape(attributes, -1).T
        self._table = Attributes(names, spelled, codes)

    def items(self) -> Iterator[Item]:
        return iter(_Items(self._table))

    def open_dataset(self, plan: SplitPlan) -> Dataset:
        if plan.single_objects and plan.of_concepts:
            return _EveryKind(self._table, plan)
        if len(self._table.codes) > MAX_KINDS or max(self._table.sizes) > MAX_VALUES:
            raise SignalryError(
                f"only runs of the ref and reconstruction games take over {MAX_KINDS:,} kinds or "
                f"{MAX_VALUES} values; lower attributes or values"
            )
        return dataset_of(self.items(), None, plan, _SOURCE)


class _Items(Sequence[Item]):
    """Each is made when it is asked for."""

    def __init__(self, table: Attributes) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table.codes)

    def __getitem__(self, number: Any) -> Any:
        table = self._table
        values = list(map(list.__getitem__, table.values, table.codes[number].tolist()))
        return Item(" ".join(values), dict(zip(table.names, values, strict=True)))


class _EveryKind(Dataset):
    """It keeps no object and no vector for each item."""

    def __init__(self, table: Attributes, plan: SplitPlan) -> None:
        super().__init__(_SOURCE, _Items(table), plan)
        self.attributes = table

    def _kind_lines(self, number: int) -> list[str]:
        return self.attributes.lines(number)

    @cached_property
    def names(self) -> list[str]:
        return list(map(" ".join, product(*self.attributes.values)))

    def _make_scheme(self, given: Unsplit) -> Scheme:
        table = self.attributes
        # No other game takes a larger world, so only a smaller one's split must match theirs.
        identity = identity_of(table) if len(table.codes) <= MAX_KINDS else table.values
        return KindScheme(given._replace(twins=dict), table, np.arange(len(table.codes)), identity)

    def _inputs(self, spec: InputSpec) -> InputSource:
        if spec.side:
            return super()._inputs(spec)
        places = torch.from_numpy(self.attributes.places).to(spec.device)
        width = sum(self.attributes.sizes)

        def one_hot(items: Tensor, rng: torch.Generator | None) -> Tensor:
            vectors = torch.zeros(len(items), width, device=items.device)
            return vectors.scatter_(1, places.index_select(0, items), 1)

        return InputSource((width,), one_hot)
