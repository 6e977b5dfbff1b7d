"""Where an emergent agent's inputs come from: vectors in memory, or images on disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Protocol

import torch
from PIL.Image import Image
from torch import Tensor

from signalry.core.device import CPU
from signalry.core.random import uniform
from signalry.worlds.inputs import images
from signalry.worlds.inputs.pictures import Pictures

_CACHE_BYTES = 2**28  # of decoded images


@dataclass(frozen=True)
class LazyImages:
    """Unaugmented images, loaded on demand, so that evaluation encodes each only once."""

    numbers: Tensor  # (images,): ids for caching, which carry no other information
    read: Callable[[list[int]], Pictures]

    def __len__(self) -> int:
        return len(self.numbers)


Views = Pictures | LazyImages | Tensor  # the last is (items, features)


def joined(first: Views, second: Views) -> Views:
    match first, second:
        case Pictures(), Pictures():
            return Pictures.joined([first, second])
        case LazyImages(), LazyImages():
            return replace(first, numbers=torch.cat([first.numbers, second.numbers]))
        case Tensor(), Tensor():
            return torch.cat([first, second])
    raise TypeError("a board cannot mix two forms of view")


class InputSpec(NamedTuple):
    """The form in which an encoder takes items."""

    side: int | None  # the side of its images in pixels; None if it takes vectors
    backbone: str = ""  # the model that makes vectors for items that have only images
    augment: bool = False
    device: torch.device = CPU


class InputSource(Protocol):
    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one item: (3, side, side) or (features,)."""

    def views(self, items: Tensor, rng: torch.Generator | None) -> Views:
        """`rng` is given in training, where images may be augmented."""


class VectorSource:
    def __init__(self, vectors: Tensor) -> None:
        self._vectors, self.shape = vectors, (vectors.shape[1],)

    def views(self, items: Tensor, rng: torch.Generator | None) -> Views:
        return self._vectors.index_select(0, items)


class ImageSource:
    """Images are read from disk as games need them, so memory does not grow with their number."""

    def __init__(self, sources: Sequence[images.Source], side: int, spec: InputSpec) -> None:
        self.shape = (3, side, side)
        self._sources, self._side, self._spec = sources, side, spec
        square = images.centre_crop if spec.augment else images.letterbox
        self._square = lru_cache(_CACHE_BYTES // (4 * side**2))(lambda n: square(sources[n], side))

    def views(self, items: Tensor, rng: torch.Generator | None) -> Views:
        if rng is None:
            return LazyImages(items, self._read)
        if not self._spec.augment:
            return self._read(items.tolist())
        draws = zip(items.tolist(), uniform(rng, len(items), images.DRAWS).tolist(), strict=True)
        return self._pictures(
            images.map_in_threads(
                lambda d: images.augmented(self._sources[d[0]], self._side, d[1]), draws
            )
        )

    def _read(self, items: list[int]) -> Pictures:
        return self._pictures(images.map_in_threads(self._square, items))

    def _pictures(self, squares: list[Image]) -> Pictures:
        corners = torch.zeros(len(squares), 2, dtype=torch.long, device=self._spec.device)
        return Pictures(images.stacked(squares, self._spec.device), corners, self._side)
