"""What a world offers to games and to evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor

from signalry.worlds.inputs.views import Views, joined

Stage = Literal["train", "validation", "test"]
# Between concepts, or else the reason that there are none.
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


class Size(NamedTuple):
    targets: int
    distractors: int


@dataclass(frozen=True)
class Examples:
    """Targets and distractors for a batch of games, as indices into `pictures`."""

    pictures: Views
    items: Tensor  # (pictures,): what each shows, for `Supply.item_name`
    targets: Tensor  # (games, targets)
    distractors: Tensor  # (games, distractors)

    def __add__(self, other: "Examples") -> "Examples":
        offset = len(self.pictures)
        return Examples(
            joined(self.pictures, other.pictures),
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

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one item as agents are shown it: (3, side, side) or (features,)."""

    @property
    def fingerprints(self) -> Mapping[str, str]:
        """Of the "concepts" and the "items", where data decides what is held out."""

    def distances(self) -> Mapping[str, Distances]:
        """For each named measure, a matrix over all concepts. Only held-out ones are read."""

    def supply(
        self, stage: Stage, *, single_objects: bool, pool: int = 0, hide_held_out: bool = False
    ) -> Supply:
        """`single_objects` keeps to concepts that name one object, as the ref game needs.

        With `pool`, the games of a batch may share that many images of each kind. With
        `hide_held_out`, an object that is itself a held-out concept is never a distractor.
        """


@runtime_checkable
class Annotated(Protocol):
    """A world whose items have meanings of their own, which is what a ref game is about."""

    def item_distances(self, items: Sequence[int]) -> Mapping[str, Distances]:
        """For each named measure, a matrix over these items."""


@runtime_checkable
class Illustrated(Protocol):
    """A world that shows its items to people in another form than to agents."""

    def picture(self, item: int) -> Image:
        """RGB, square, and of one size for all items."""

    def kind(self, item: int) -> str:
        """What it is: its class, or its attributes."""
