"""Batches of images, held without their black margins."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

CROP = 16


@dataclass(frozen=True)
class Pictures:
    """Square RGB images that are black outside one patch each.

    This loses nothing, and spares encoders the nine tenths of a ShapeWorld image that
    are empty. An image with no margin is a patch as large as its canvas.
    """

    patches: Tensor  # (images, 3, side, side), from 0 to 1
    corners: Tensor  # (images, 2): the canvas row and column of each patch's first pixel
    canvas: int

    def __len__(self) -> int:
        return len(self.patches)

    @staticmethod
    def joined(parts: Sequence["Pictures"]) -> "Pictures":
        if len(parts) == 1:
            return parts[0]
        side = max(part.side for part in parts)
        parts = [part if part.side == side else part.widened(side, part.corners) for part in parts]
        patches = torch.cat([part.patches for part in parts])
        return Pictures(patches, torch.cat([part.corners for part in parts]), parts[0].canvas)

    @property
    def side(self) -> int:
        return self.patches.shape[-1]

    def widened(self, side: int, corners: Tensor) -> "Pictures":
        """The same images in larger patches, as near to `corners` as the canvas allows."""
        corners = corners.clamp(0, self.canvas - side)
        return Pictures(paste(self.patches, self.corners - corners, side), corners, self.canvas)

    def whole(self) -> Tensor:
        """The full images: (images, 3, canvas, canvas)."""
        if self.side == self.canvas:
            return self.patches
        return paste(self.patches, self.corners, self.canvas)

    def image(self, number: int, *, margins: bool = True) -> Image.Image:
        pixels = self.patches[number, None].float()
        if margins:
            pixels = paste(pixels, self.corners[number, None], self.canvas)
        return Image.fromarray((255 * pixels[0]).round().byte().permute(1, 2, 0).cpu().numpy())


def locate_object(pictures: Pictures) -> tuple[Tensor, Tensor, Tensor]:
    """Each object's centred crop of relative brightness, its mean colour, and its position."""
    brightness = pictures.patches.amax(1)
    peak = brightness.flatten(1).amax(1, keepdim=True).clamp_min(1e-6)
    profiles = torch.stack([brightness.sum(2), brightness.sum(1)], 1)
    mass = profiles[:, 0].sum(1, keepdim=True).clamp_min(1e-6)
    centre = profiles @ (torch.arange(pictures.side, device=mass.device) + 0.5) / mass
    colour = pictures.patches.flatten(2).sum(2) * peak / mass
    place = (centre + pictures.corners) / pictures.canvas
    # Centres often fall on whole and half pixels, so rounding must not break there.
    crop = cut(brightness, (centre + 0.25).long() - CROP // 2, CROP)
    return crop.flatten(1).div_(peak), colour, place


def cut(planes: Tensor, corners: Tensor, side: int) -> Tensor:
    """From each of (planes, size, size), the square at its own corner; black past the edge."""
    count, size, _ = planes.shape
    steps = torch.arange(1, side + 1, device=planes.device)
    rows, columns = (corners[:, :, None] + steps).clamp(0, size + 1).unbind(1)
    rows = rows + torch.arange(count, device=planes.device)[:, None] * (size + 2)
    lines = pad(planes, (1, 1, 1, 1)).flatten(0, 1).index_select(0, rows.flatten())
    return lines.view(count, side, -1).gather(2, columns[:, None].expand(-1, side, -1))


def paste(patches: Tensor, corners: Tensor, canvas: int) -> Tensor:
    """Each patch at its own corner of a canvas of zeros, in channels-last layout."""
    count, channels, side, _ = patches.shape
    first = torch.arange(count, device=patches.device)[:, None] * canvas**2
    places = (first + pixel_numbers(corners, side, canvas)).flatten()
    pixels = patches.permute(0, 2, 3, 1).reshape(-1, channels)
    pasted = patches.new_zeros(count * canvas**2, channels).index_copy_(0, places, pixels)
    return pasted.view(count, canvas, canvas, channels).permute(0, 3, 1, 2)


def pixel_numbers(corners: Tensor, side: int, canvas: int) -> Tensor:
    """Row-major canvas positions of the pixels of each square: (squares, side * side)."""
    steps = torch.arange(side, device=corners.device)
    within = (steps[:, None] * canvas + steps).flatten()
    return (corners[:, 0] * canvas + corners[:, 1])[:, None] + within
