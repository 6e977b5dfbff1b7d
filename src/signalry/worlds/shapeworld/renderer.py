"""Draws fresh ShapeWorld images, a batch at a time, on any device.

Sizes, angles and positions are whole numbers, so there are only a few thousand silhouettes. Each is
anti-aliased once, as a stencil, and drawing an image is a look-up and a multiplication.
"""

from functools import cache

import torch
from torch import Tensor

from signalry.core.random import cumulative, integers, uniform
from signalry.worlds.inputs.pictures import Pictures
from signalry.worlds.shapeworld.concepts import COLOURS, SHAPES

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

SIDE = 18
ANCHOR = 8  # the row and column of a stencil at which the shape's position lies
_RADII = range(2, 8)
_SIDES = range(4, 10)
_ANGLES = 90
_SKEW = 1.5
_STEPS = torch.arange(SIDE) + 0.5 - ANCHOR
_CENTRES = _STEPS[:, None] + 1j * _STEPS  # of pixels, as row + column i, so that products rotate

# How far a shape reaches past the nominal edge, in pixels, set so that areas match those in
# Mu & Goodman's training images. Polygons have an outline; their ellipses come out larger.
_BLEED = {"circle": 0.19, "ellipse": 1.2, "square": 0.56, "rectangle": 0.56, "triangle": 0.55}


class Renderer:
    def __init__(self, device: torch.device) -> None:
        self._coverage, self._shifts, self._stencil_table = (t.to(device) for t in _stencils())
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


def _sizes(shape: str) -> list[tuple[int, int, float]]:
    """Each (height, width, weight) that a shape can have."""
    firsts = _RADII if shape in ("circle", "ellipse") else _SIDES
    if shape not in ("ellipse", "rectangle"):
        return [(size, size, 1.0) for size in firsts]
    sizes = []
    for first in firsts:
        longer = range(int(first * _SKEW), _RADII.stop)
        others = longer or range(_RADII.start, int(first / _SKEW))
        for other in others:
            sizes += [(first, other, 1 / len(others)), (other, first, 1 / len(others))]
    return sizes


def _ellipse_distance(radii: Tensor, turn: Tensor, centre: complex) -> Tensor:
    """Signed distance to the edge, to first order; exact for circles."""
    points = torch.view_as_real((_CENTRES - centre) / turn[:, None, None])
    scaled = points / radii[:, None, None] + 1e-6
    radius: Tensor = scaled.norm(dim=-1)
    slope: Tensor = (scaled / radii[:, None, None]).norm(dim=-1) / radius
    return (radius - 1) / slope


def _polygon_distance(vertices: Tensor) -> Tensor:
    """Signed distance, with mitred corners, to convex polygons given anticlockwise."""
    # The original generator snaps vertices to pixels, which skews small shapes.
    vertices = torch.view_as_complex(torch.view_as_real(vertices).round())[..., None, None]
    along = (vertices.roll(-1, 1) - vertices).sgn()
    return (-((_CENTRES - vertices) / along).imag).amax(1)


def _draw(shape: str, sizes: Tensor, turn: Tensor) -> tuple[Tensor, Tensor]:
    """Coverage and shift of one shape at each size and turn."""
    shifts, bleed = torch.zeros_like(sizes), _BLEED[shape]
    if shape in ("circle", "ellipse"):
        distance = _ellipse_distance(sizes + bleed, turn, 0.5 + 0.5j if shape == "ellipse" else 0)
    elif shape == "triangle":
        directions = torch.exp(2j * torch.pi * torch.arange(3) / 3)
        distance = _polygon_distance((sizes[:, 0] / 3**0.5 * turn)[:, None] * directions) - bleed
    else:
        shifts = sizes // 2  # a box's position is its corner
        signs = torch.tensor([[1, 1], [-1, 1], [-1, -1], [1, -1]])
        corners = torch.view_as_complex(sizes[:, None] / 2 * signs) * turn[:, None]
        centres = torch.view_as_complex(sizes / 2 - shifts)
        distance = _polygon_distance(corners + centres[:, None]) - bleed
    return (0.5 - distance).clamp(0, 1), shifts.long()


@cache
def _stencils() -> tuple[Tensor, Tensor, Tensor]:
    """Each stencil's coverage from 0 to 1, its shift to the centre, and a table for each shape."""
    coverage, shifts, weights = [], [], []
    for shape in SHAPES:
        rows = torch.tensor(_sizes(shape)).repeat_interleave(_ANGLES, 0)
        angles = torch.deg2rad(torch.arange(len(rows)) % _ANGLES)
        drawn, shift = _draw(shape, rows[:, :2], torch.exp(1j * angles))
        coverage.append(drawn)
        shifts.append(shift)
        weights.append(rows[:, 2])
    midpoints = ((torch.arange(_TABLE_SIZE) + 0.5) / _TABLE_SIZE).repeat(len(SHAPES), 1)
    table = torch.searchsorted(cumulative(torch.block_diag(*weights)), midpoints)
    return torch.cat(coverage), torch.cat(shifts) - ANCHOR, table
