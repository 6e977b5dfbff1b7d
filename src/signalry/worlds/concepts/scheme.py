"""What all kinds of concept share: their stages, and which concept each game is about."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from signalry.core.random import below, choose, cumulative
from signalry.worlds.split import Split

Stage = Literal["train", "validation", "test", "unseen"]  # the last is the test's held-out games
# Which games, in rotation, use a held-out concept: tests have five seen to one unseen.
UNSEEN_PATTERN = {"train": [0], "validation": [0, 1], "test": [0, 0, 0, 0, 0, 1], "unseen": [1]}
# A matrix of distances, or else the reason that there is none.
Distances = NDArray[np.float64] | str


@dataclass(frozen=True)
class Concept:
    name: str
    type: str
    seen: bool
    operator: str | None = None  # such as "not" or "and"; a primitive has none
    parts: tuple[str, ...] = ()  # the names of the concepts that the operator takes
    # What it is made of, each as a kind and a name, for analysis without the world.
    features: tuple[tuple[str, str], ...] = ()


class IndexSampler(Protocol):
    def draw(
        self, games: range, targets: int, distractors: int, rng: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each game's concept, its targets and its distractors, as numbers."""


class Scheme(Protocol):
    @property
    def concepts(self) -> Sequence[Concept]: ...

    @property
    def split(self) -> Split: ...

    @property
    def identity(self) -> object:
        """JSON that changes whenever the data has other concepts."""

    @property
    def trained(self) -> Sequence[Sequence[int]]:
        """The numbers of the items that training may use, by class or kind."""

    def distances(self) -> Mapping[str, Distances]:
        """For each named measure, a matrix over all concepts. Only held-out ones are read."""

    def sampler(
        self, stage: Stage, device: torch.device, *, hide_held_out: bool = False, few: bool = False
    ) -> IndexSampler:
        """With `few`, only each item's class or kind counts, and a batch may have few classes."""


class Groups:
    """Lists of item numbers of different lengths, concatenated into one tensor on a device."""

    def __init__(self, lists: Sequence[Sequence[int]], device: torch.device) -> None:
        self.sizes = torch.tensor(list(map(len, lists)), device=device)
        self._starts = self.sizes.cumsum(0) - self.sizes
        self._members = torch.tensor([item for each in lists for item in each], device=device)

    def member(self, groups: Tensor, places: Tensor) -> Tensor:
        return self._members[self._starts[groups] + places]

    def any_member(self, groups: Tensor, rng: torch.Generator) -> Tensor:
        return self.member(groups, below(rng, self.sizes[groups]))


def embed_distances(rows: Sequence[int], distances: Distances, count: int) -> Distances:
    """Places the distances between the concepts `rows` in a matrix over all `count` concepts."""
    if isinstance(distances, str):
        return distances
    matrix = np.zeros((count, count))
    matrix[np.ix_(rows, rows)] = distances
    return matrix


class ConceptSchedule:
    """Seen and unseen concepts take turns, and each type of concept is drawn equally often."""

    def __init__(
        self,
        stage: Stage,
        types: Sequence[str],
        seen: Iterable[bool],
        unseen: Iterable[bool],
        device: torch.device,
    ) -> None:
        tables = cumulative(torch.tensor(weights_by_side(types, seen, unseen)))
        self._tables = tables[UNSEEN_PATTERN[stage]].to(device)

    def draw(self, games: range, rng: torch.Generator) -> Tensor:
        turns = torch.arange(games.start, games.stop, device=rng.device) % len(self._tables)
        return choose(rng, self._tables.index_select(0, turns), 1)[:, 0]


def weights_by_side(
    types: Sequence[str], seen: Iterable[bool], unseen: Iterable[bool]
) -> list[list[float]]:
    """Each concept's weight in seen games, and in the others. Seen ones stand in for no others."""
    usual, held_out = _balanced(types, seen), _balanced(types, unseen)
    return [usual, held_out if any(held_out) else usual]


def _balanced(types: Sequence[str], allowed: Iterable[bool]) -> list[float]:
    kinds = [kind if ok else None for kind, ok in zip(types, allowed, strict=True)]
    sizes = Counter(kinds)
    return [1 / sizes[kind] if kind else 0.0 for kind in kinds]
