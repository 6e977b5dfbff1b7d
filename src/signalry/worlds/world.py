"""What a world offers to games and to evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from signalry.worlds.pictures import Pictures

Stage = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Concept:
    name: str
    type: str
    seen: bool
    operator: str | None = None  # such as "not" or "and"; a primitive has none
    parts: tuple[str, ...] = ()  # the names of the concepts that the operator takes


class Size(NamedTuple):
    targets: int
    distractors: int


@dataclass(frozen=True)
class Examples:
    """Targets and distractors for a batch of games, as indices into `pictures`."""

    pictures: Pictures
    items: Tensor  # (pictures,): what each shows, for `Supply.item_name`
    targets: Tensor  # (games, targets)
    distractors: Tensor  # (games, distractors)

    def __add__(self, other: "Examples") -> "Examples":
        offset = len(self.pictures)
        return Examples(
            Pictures.joined([self.pictures, other.pictures]),
            torch.cat([self.items, other.items]),
            torch.cat([self.targets, other.targets + offset], 1),
            torch.cat([self.distractors, other.distractors + offset], 1),
        )


class Supply(Protocol):
    """The games of one stage. A training supply holds seen concepts only."""

    @property
    def limit(self) -> int | None:
        """How many games there are, or None if they never run out."""

    def draw(
        self, games: range, sizes: Sequence[Size], rng: torch.Generator
    ) -> tuple[Tensor, list[Examples]]:
        """Each game's index into `World.concepts`, and a separate set of images per size."""

    def item_name(self, item: int) -> str: ...


class World(Protocol):
    @property
    def concepts(self) -> Sequence[Concept]: ...

    def distances(self) -> dict[str, NDArray[np.float64]]:
        """For each named measure, the distance between every two concepts."""

    def supply(
        self, stage: Stage, *, single_objects: bool, pool: int = 0, hide_held_out: bool = False
    ) -> Supply:
        """`single_objects` keeps to concepts that name one object, as the ref game needs.

        With `pool`, the games of a batch may share that many images of each kind. With
        `hide_held_out`, an object that is itself a held-out concept is never a distractor.
        """
