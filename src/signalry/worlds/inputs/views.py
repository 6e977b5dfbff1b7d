"""The forms in which agents are shown items: pixels, vectors, or images not yet loaded."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from signalry.worlds.inputs.pictures import Pictures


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
