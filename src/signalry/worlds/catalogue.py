"""What a world offers to games in English: named items, and boards of them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from PIL.Image import Image
from torch import Tensor

BOARD_SIZE = 10


class Catalogue(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    @property
    def held_out(self) -> frozenset[str]:
        """Items that are never on a board that is learned from."""

    def board(self, rng: np.random.Generator, *, held_out: bool) -> list[str]:
        """`BOARD_SIZE` different items, all held out or none."""

    def image(self, name: str) -> Image: ...

    def features(self) -> Tensor:
        """A fixed summary of each item's pixels, in the order of `names`."""

    def meaning(self, name: str) -> str:
        """What a description of this item is about. Several images may share a meaning."""

    def resolve(self, name: str) -> str:
        """The item that a file of real games means by this name."""


class ConceptCatalogue(Protocol):
    def examples(
        self, rng: np.random.Generator, count: int, *, held_out: bool
    ) -> tuple[str, list[str], list[str]]:
        """A concept's name, `count` items that it holds and `count` that it does not.

        The concept and the items are all held out, or none is.
        """
