"""Where an emergent agent's inputs come from: vectors in memory, or images on disk."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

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
# Takes items' numbers, and in training a random stream, with which images may be augmented.
Viewer = Callable[[Tensor, torch.Generator | None], Views]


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


class InputSource(NamedTuple):
    shape: tuple[int, ...]  # of one item: (3, side, side) or (features,)
    views: Viewer


def image_source(sources: Sequence[images.Source], side: int, spec: InputSpec) -> InputSource:
    """Images are read from disk as games need them, so memory does not grow with their number."""
    square = images.centre_crop if spec.augment else images.letterbox
    plain = lru_cache(_CACHE_BYTES // (4 * side**2))(lambda number: square(sources[number], side))

    def read(load: Callable[[Any], Image], wanted: Iterable[Any]) -> Pictures:
        pixels = images.stacked(images.map_in_threads(load, wanted), spec.device)
        return Pictures(pixels, pixels.new_zeros(len(pixels), 2, dtype=torch.long), side)

    def views(items: Tensor, rng: torch.Generator | None) -> Views:
        if rng is None:
            return LazyImages(items, partial(read, plain))
        if not spec.augment:
            return read(plain, items.tolist())
        draws = zip(items.tolist(), uniform(rng, len(items), images.DRAWS).tolist(), strict=True)
        return read(lambda one: images.augmented(sources[one[0]], side, one[1]), draws)

    return InputSource((3, side, side), views)
