"""What all kinds of concept share: their stages, and which concept each game is about."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from signalry.core.random import below, choose, cumulative
from signalry.worlds.split import Split, SplitPlan, Twins

Stage = Literal["train", "validation", "test", "unseen"]  # the last is the test's held-out games
# Which games, in rotation, use a held-out concept: tests have five seen to one unseen.
UNSEEN_PATTERN = {"train": [0], "validation": [0, 1], "test": [0, 0, 0, 0, 0, 1], "unseen": [1]}
# A matrix of distances, or else the reason that there is none.
Distances = NDArray[np.float64] | str
# From games, the numbers of targets and of distractors, and a stream: each game's concept, its
# targets and its distractors, as numbers.
Indices = tuple[Tensor, Tensor, Tensor]
IndexSampler = Callable[[range, int, int, torch.Generator], Indices]


@dataclass(frozen=True)
class Concept:
    name: str
    type: str
    seen: bool
    operator: str | None = None  # such as "not" or "and"; a primitive has none
    parts: tuple[str, ...] = ()  # the names of the concepts that the operator takes
    # What it is made of, each as a kind and a name, for analysis without the world.
    features: tuple[tuple[str, str], ...] = ()


class Unsplit(NamedTuple):
    """A dataset's items, and how they are to be split."""

    source: str  # as messages name it
    names: Sequence[str]
    plan: SplitPlan
    twins: Twins


class Scheme:
    """A dataset's concepts, their split, and how their examples are drawn."""

    concepts: Sequence[Concept]
    split: Split
    identity: object  # JSON that changes whenever the data has other concepts
    trained: Sequence[Sequence[int]] = ()  # the items that training may use, by class or kind

    def sampler(self, stage: Stage, device: torch.device, *, hide: bool = False) -> IndexSampler:
        """With `hide`, an object that is itself a held-out concept is never a distractor."""
        raise NotImplementedError

    def pooled_sampler(self, device: torch.device, *, hide: bool) -> IndexSampler:
        """For training games in which each item only stands for its class or kind."""
        return self.sampler("train", device, hide=hide)

    def distances(self) -> Mapping[str, Distances]:
        """For each named measure, a matrix over all concepts. Only held-out ones are read."""
        return {}


class Groups:
    """Lists of item numbers of different lengths, concatenated into one tensor on a device."""

    def __init__(self, lists: Sequence[Sequence[int]], device: torch.device) -> None:
        self.sizes = torch.tensor(list(map(len, lists)), device=device)
        self._starts = self.sizes.cumsum(0) - self.sizes
        self._members = torch.tensor([item for each in lists for item in each], device=device)

    @cached_property
    def group_of(self) -> Tensor:
        """The group of each member, by its number."""
        groups = self._members.new_zeros(int(self._members.max()) + 1)
        return groups.scatter(0, self._members, torch.repeat_interleave(self.sizes))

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


def concept_weights(types: Sequence[str], seen: Iterable[bool], unseen: Iterable[bool]) -> Tensor:
    """Each concept's weight in seen games, and in the others. Each type counts equally."""

    def balanced(allowed: Iterable[bool]) -> list[float]:
        kinds = [kind if ok else None for kind, ok in zip(types, allowed, strict=True)]
        sizes = Counter(kinds)
        return [1 / sizes[kind] if kind else 0.0 for kind in kinds]

    usual, held_out = balanced(seen), balanced(unseen)
    return torch.tensor([usual, held_out if any(held_out) else usual], dtype=torch.float64)


class ConceptSchedule:
    """Seen and unseen concepts take turns, and are drawn by their `concept_weights`."""

    def __init__(self, stage: Stage, weights: Tensor, device: torch.device) -> None:
        self._tables = cumulative(weights.float())[UNSEEN_PATTERN[stage]].to(device)

    def draw(self, games: range, rng: torch.Generator) -> Tensor:
        turns = torch.arange(games.start, games.stop, device=rng.device) % len(self._tables)
        return choose(rng, self._tables.index_select(0, turns), 1)[:, 0]
