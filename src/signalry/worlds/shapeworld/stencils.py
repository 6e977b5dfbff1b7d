"""Every silhouette that ShapeWorld can show, anti-aliased once.

Sizes, angles and positions are whole numbers, so there are only a few thousand
silhouettes, and drawing an image is a look-up and a multiplication.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from signalry.worlds.shapeworld.concepts import SHAPES

SIDE = 18
ANCHOR = 8  # the row and column of a stencil at which the shape's position lies
_RADII = range(2, 8)
_SIDES = range(4, 10)
_ANGLES = 90
_SKEW = 1.5

# How far a shape reaches past the nominal edge, in pixels, set so that areas match those in
# Mu & Goodman's training images. Polygons have an outline; their ellipses come out larger.
_BLEED = {"circle": 0.19, "ellipse": 1.2, "square": 0.56, "rectangle": 0.56, "triangle": 0.55}


class Stencils(NamedTuple):
    coverage: Tensor  # (stencils, SIDE, SIDE), from 0 to 1
    shifts: Tensor  # (stencils, 2): rows and columns from the position to the centre
    weights: Tensor  # (shapes, stencils): how often each shape uses each stencil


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


def _pixel_centres() -> Tensor:
    """Pixel centres as complex numbers (row + column i), so that multiplying rotates them."""
    steps = torch.arange(SIDE) + 0.5 - ANCHOR
    return steps[:, None] + 1j * steps


def _ellipse_distance(radii: Tensor, turn: Tensor, centre: complex) -> Tensor:
    """Signed distance to the edge, to first order; exact for circles."""
    points = torch.view_as_real((_pixel_centres() - centre) / turn[:, None, None])
    scaled = points / radii[:, None, None] + 1e-6
    radius: Tensor = scaled.norm(dim=-1)
    slope: Tensor = (scaled / radii[:, None, None]).norm(dim=-1) / radius
    return (radius - 1) / slope


def _polygon_distance(vertices: Tensor) -> Tensor:
    """Signed distance, with mitred corners, to convex polygons given anticlockwise."""
    # The original generator snaps vertices to pixels, which skews small shapes.
    vertices = torch.view_as_complex(torch.view_as_real(vertices).round())[..., None, None]
    along = (vertices.roll(-1, 1) - vertices).sgn()
    return (-((_pixel_centres() - vertices) / along).imag).amax(1)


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
def stencils() -> Stencils:
    coverage, shifts, weights = [], [], []
    for shape in SHAPES:
        rows = torch.tensor(_sizes(shape)).repeat_interleave(_ANGLES, 0)
        angles = torch.deg2rad(torch.arange(len(rows)) % _ANGLES)
        drawn, shift = _draw(shape, rows[:, :2], torch.exp(1j * angles))
        coverage.append(drawn)
        shifts.append(shift)
        weights.append(rows[:, 2])
    return Stencils(torch.cat(coverage), torch.cat(shifts), torch.block_diag(*weights))
