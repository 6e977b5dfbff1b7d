"""Boards of tangrams that look alike."""

import numpy as np
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize

from signalry.core import SignalryError
from signalry.worlds.catalogue import BOARD_SIZE
from signalry.worlds.inputs.pretrained import cached, siglip_features
from signalry.worlds.tangrams.kilogram import KiloGram

IMAGE_MODEL = "google/siglip-base-patch16-224"
_BLOCKS = (4, 3, 3)
_TEMPERATURE = 0.055


class Tangrams:
    def __init__(self, kilogram: KiloGram, split_seed: int) -> None:
        self._kilogram = kilogram
        self.names = kilogram.names
        self.held_out = kilogram.held_out(split_seed)
        self._is_held_out = np.array([name in self.held_out for name in self.names])
        if min(self._is_held_out.sum(), (~self._is_held_out).sum()) < BOARD_SIZE:
            raise SignalryError(
                f"data: {len(self.held_out)} of {len(self.names)} tangrams are held out, but a "
                f"board needs {BOARD_SIZE} from each side of the split"
            )
        self._features = cached(
            lambda: siglip_features(IMAGE_MODEL, [kilogram.image(name) for name in self.names]),
            IMAGE_MODEL,
            kilogram.digest(),
        )
        directions = normalize(self._features)
        self._affinity = (directions @ directions.T / _TEMPERATURE).numpy()

    def board(self, rng: np.random.Generator, *, held_out: bool) -> list[str]:
        """Each block is a uniform anchor, and others drawn by their similarity to it."""
        free = self._is_held_out == held_out
        board: list[int] = []
        for size in _BLOCKS:
            anchor = rng.choice(np.flatnonzero(free))
            free[anchor] = False
            # The largest Gumbel-perturbed scores are a softmax draw without replacement.
            scores = np.where(free, self._affinity[anchor] + rng.gumbel(size=len(free)), -np.inf)
            others = np.argpartition(-scores, size - 1)[: size - 1]
            free[others] = False
            board += [anchor, *sorted(others)]
        return [self.names[index] for index in board]

    def image(self, name: str) -> Image:
        return self._kilogram.image(name)

    def features(self) -> Tensor:
        return self._features

    def meaning(self, name: str) -> str:
        return name

    def resolve(self, name: str) -> str:
        return self._kilogram.resolve(name)
