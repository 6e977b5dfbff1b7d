"""Draws fresh ShapeWorld images, a batch at a time, on any device."""

import torch
from torch import Tensor

from signalry.core.random import cumulative, integers, uniform
from signalry.worlds.inputs.pictures import Pictures
from signalry.worlds.shapeworld.concepts import COLOURS, SHAPES
from signalry.worlds.shapeworld.stencils import ANCHOR, stencils

CANVAS = 64
_POSITIONS = (8, 48)
_HSV = {
    "red": (0, 0.9, 0.9),
    "yellow": (60 / 360, 0.9, 0.9),
    "green": (120 / 360, 0.9, 0.9),
    "blue": (240 / 360, 0.9, 0.9),
    "white": (60 / 360, 0, 1),  # hue shows once jitter adds saturation
    "gray": (30 / 360, 0, 0.44),
}
_HSV_JITTER = (0.02, 0.2, 0.2)
# Stencil weights are sixtieths at the finest, so a look-up table of this size samples them exactly.
_TABLE_SIZE = 6 * 2 * 60 * 90


class Renderer:
    def __init__(self, device: torch.device) -> None:
        table = stencils()
        self._coverage = table.coverage.to(device)
        self._shifts = (table.shifts - ANCHOR).to(device)
        midpoints = ((torch.arange(_TABLE_SIZE) + 0.5) / _TABLE_SIZE).repeat(len(SHAPES), 1)
        self._stencil_table = torch.searchsorted(cumulative(table.weights), midpoints).to(device)
        self._hsv = torch.tensor([_HSV[colour] for colour in COLOURS], device=device)
        self._jitter = torch.tensor(_HSV_JITTER, device=device)
        self._sextants = torch.tensor([5.0, 3.0, 1.0], device=device)

    def draw(self, kinds: Tensor, rng: torch.Generator) -> Pictures:
        """One image for each index into `KINDS`."""
        count = len(kinds)
        chosen = self._stencil_table[kinds % len(SHAPES), integers(rng, 0, _TABLE_SIZE, count)]
        corners = integers(rng, *_POSITIONS, count, 2) + self._shifts.index_select(0, chosen)
        rgb = self._sample_rgb(kinds // len(SHAPES), rng)
        patches = self._coverage.index_select(0, chosen)[:, None] * rgb[:, :, None, None]
        return Pictures(patches, corners, CANVAS)

    def _sample_rgb(self, colours: Tensor, rng: torch.Generator) -> Tensor:
        noise = 2 * uniform(rng, len(colours), 3) - 1
        hsv = self._hsv.index_select(0, colours) + noise * self._jitter
        hue, saturation, value = hsv[:, :1], hsv[:, 1:2].clamp(0, 1), hsv[:, 2:].clamp(0, 1)
        sextant = (self._sextants + 6 * hue) % 6
        return value * (1 - saturation * torch.minimum(sextant, 4 - sextant).clamp(0, 1))
