"""One thing to talk about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike

from numpy.typing import ArrayLike
from PIL.Image import Image

MAX_ITEMS = 2_000_000
CLASS = "class"  # the attribute that holds an item's class, in worlds of classes


@dataclass(frozen=True)
class Item:
    """Agents are shown its `features` if it has them, or else its `image`, or else its attributes.

    `description` is one or several ways to describe it in English, for the simulated partner.
    """

    name: str
    attributes: Mapping[str, str | int | float | bool] = field(default_factory=dict)
    image: str | PathLike[str] | Image | None = None
    features: ArrayLike | None = None
    description: str | Sequence[str] | None = None
