"""A fixed stock of items, and the concepts that are laid over it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from signalry.worlds.inputs.images import Source
from signalry.worlds.world import Concept, Distances, Stage

MAX_ITEMS = 2_000_000


@dataclass(frozen=True)
class Stock:
    """Columns over the items. Agents are shown the vectors, or else the images."""

    names: Sequence[str]
    images: Sequence[Source] | None = None
    vectors: NDArray[np.float32] | None = None
    # For people: an item's class, or a line for each of its attributes.
    describe: Callable[[int], list[str]] = lambda item: []
    # Between some items, where they have meanings beyond their concepts'.
    distances: Callable[[Sequence[int]], Mapping[str, Distances]] = lambda items: {}


class Dealer(Protocol):
    def draw(
        self, games: range, targets: int, distractors: int, rng: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each game's concept, its targets and its distractors, as numbers of items."""


class Scheme(Protocol):
    """Concepts over a stock, and which items each stage may use."""

    @property
    def concepts(self) -> Sequence[Concept]: ...

    @property
    def split(self) -> object:
        """JSON that changes whenever other concepts would count as seen."""

    def distances(self) -> Mapping[str, Distances]: ...

    def dealer(self, stage: Stage, device: torch.device, *, hide_held_out: bool) -> Dealer: ...


class Groups:
    """Lists of item numbers, laid end to end on a device."""

    def __init__(self, lists: Sequence[Sequence[int]], device: torch.device) -> None:
        self.sizes = torch.tensor(list(map(len, lists)), device=device)
        self._starts = self.sizes.cumsum(0) - self.sizes
        self._members = torch.tensor([item for each in lists for item in each], device=device)

    def member(self, groups: Tensor, places: Tensor) -> Tensor:
        return self._members[self._starts[groups] + places]


def among(rows: Sequence[int], distances: Distances, count: int) -> Distances:
    """The distances of some concepts, in their places in a matrix over all `count`."""
    if isinstance(distances, str):
        return distances
    matrix = np.zeros((count, count))
    matrix[np.ix_(rows, rows)] = distances
    return matrix
