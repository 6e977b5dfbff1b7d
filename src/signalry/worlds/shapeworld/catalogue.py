"""A fixed gallery of ShapeWorld images, for games in English."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from signalry.errors import SignalryError
from signalry.worlds.catalogue import BOARD_SIZE
from signalry.worlds.pictures import look_at_ink, paste
from signalry.worlds.sampling import stream
from signalry.worlds.shapeworld.concepts import KINDS
from signalry.worlds.shapeworld.renderer import Renderer

_PER_KIND = 64
_HELD_OUT_PER_KIND = 8


class Gallery:
    """Items have names like "red circle 7". The last eighth of each kind is held out."""

    def __init__(self, split_seed: int) -> None:
        cpu = torch.device("cpu")
        kinds = torch.arange(len(KINDS) * _PER_KIND) // _PER_KIND
        self._pictures = Renderer(cpu).draw(kinds, stream(cpu, split_seed, "gallery"))
        self.names = [f"{colour} {shape} {n}" for colour, shape in KINDS for n in range(_PER_KIND)]
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self.held_out = frozenset(
            name
            for number, name in enumerate(self.names)
            if number % _PER_KIND >= _PER_KIND - _HELD_OUT_PER_KIND
        )

    def board(self, rng: np.random.Generator, *, held_out: bool) -> list[str]:
        """Ten different kinds, so that the target can always be named."""
        split = _PER_KIND - _HELD_OUT_PER_KIND
        kinds = rng.choice(len(KINDS), BOARD_SIZE, replace=False)
        images = rng.integers(*((split, _PER_KIND) if held_out else (0, split)), BOARD_SIZE)
        return [self.names[number] for number in kinds * _PER_KIND + images]

    def image(self, name: str) -> Image.Image:
        one, pictures = [self._numbers[name]], self._pictures
        whole = paste(pictures.patches[one], pictures.corners[one], pictures.canvas)[0]
        return Image.fromarray((255 * whole).round().byte().permute(1, 2, 0).numpy())

    def features(self) -> Tensor:
        crop, colour, _ = look_at_ink(self._pictures)
        # Three numbers of colour would drown among 256 of form.
        return torch.cat([crop, 8 * colour], 1)

    def meaning(self, name: str) -> str:
        return name.rpartition(" ")[0]

    def resolve(self, name: str) -> str:
        if name not in self._numbers:
            raise SignalryError(f"{name!r:.60} is not a ShapeWorld item like 'red circle 7'")
        return name
