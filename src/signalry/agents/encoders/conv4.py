"""Mu & Goodman's encoder: four blocks of convolution, batch norm, ReLU and pooling.

Most of its work lies in the first two blocks, and most of that on black background, where
every image gives the same numbers. So those blocks run on a window around each patch, and
once on the background. Outputs, gradients and batch statistics are those of the plain network.
"""

from math import ceil

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, pad

from signalry.worlds.inputs.pictures import Pictures, paste, pixel_numbers

_CHANNELS = 64
_CANVAS = 64
_REACH = 3  # how far, in pixels, two blocks spread a patch's influence
_GRID = 4  # windows must start and end on the grid of two poolings
_IMAGES_AT_ONCE = 32  # on a CPU, keeps the first block's output in cache


class Block(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        # Batch norm would cancel a bias.
        self.conv = nn.Conv2d(inputs, _CHANNELS, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(_CHANNELS)

    def forward(self, images: Tensor) -> Tensor:
        return _pool(self.norm(self.conv(images)))

    def record(self, mean: Tensor, square: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """A batch's mean and variance from its moments. Also updates the running statistics."""
        variance = (square - mean**2).clamp_min(0)
        running_mean, running_variance = self.running_statistics()
        running_mean.lerp_(mean.detach(), 0.1)
        running_variance.lerp_(variance.detach() * (count / (count - 1)), 0.1)
        return mean, variance

    def running_statistics(self) -> tuple[Tensor, Tensor]:
        return self.norm.get_buffer("running_mean"), self.norm.get_buffer("running_var")

    def affine(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Batch norm under these statistics, as a scale and a shift."""
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        return scale, self.norm.bias - mean * scale


class Conv4(nn.Module):
    features = 1024

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = Block(3), Block(_CHANNELS)
        self.rest = nn.Sequential(Block(_CHANNELS), Block(_CHANNELS))

    def forward(self, pictures: Pictures) -> Tensor:
        side = _GRID * ceil((pictures.side + 2 * _REACH + _GRID - 1) / _GRID)
        if side > pictures.canvas * 3 // 4:
            maps = self.second(self.first(pictures.whole()))
        else:
            windows = pictures.widened(side, (pictures.corners - _REACH) // _GRID * _GRID)
            maps = self._second_block(*self._first_block(pictures, windows), windows)
        features: Tensor = self.rest(maps).flatten(1)
        return features

    def _first_block(self, pictures: Pictures, windows: Pictures) -> tuple[Tensor, Tensor]:
        """The windows' output, and the one value per channel that lies outside them."""
        block, pixels = self.first, windows.patches
        statistics = block.running_statistics()
        if self.training:
            # The convolution is linear, so its moments follow from those of its input.
            count = len(windows) * windows.canvas**2
            with torch.autocast(pixels.device.type, enabled=False):
                near = pictures.widened(pictures.side + 2, pictures.corners - 1).patches
                taps = pad(near.contiguous(), (1, 1, 1, 1)).unfold(2, 3, 1).unfold(3, 3, 1)
                taps = taps.permute(0, 1, 4, 5, 2, 3).reshape(len(near), 27, -1)
                weight = block.conv.weight.flatten(1)
                square = (weight @ (taps @ taps.mT).sum(0) * weight).sum(1)
                statistics = block.record(weight @ taps.sum((0, 2)) / count, square / count, count)
        scale, shift = block.affine(*statistics)
        weight = block.conv.weight * scale[:, None, None, None]
        parts = pixels.split(_IMAGES_AT_ONCE if pixels.is_cpu else len(pixels))
        inside = torch.cat([_pool(conv2d(part, weight, shift, padding=1)) for part in parts])
        return inside, shift.relu().to(inside.dtype)

    def _second_block(self, inside: Tensor, outside: Tensor, windows: Pictures) -> Tensor:
        block, canvas, corners = self.second, windows.canvas // 2, windows.corners // 2
        level = outside[:, None, None]
        background = block.conv(level.expand(1, -1, canvas, canvas))
        inside = block.conv(inside - level) + _under(background, corners, inside.shape[-1])
        statistics = block.running_statistics()
        if self.training:
            count = len(windows) * canvas**2
            covered = pixel_numbers(corners, inside.shape[-1], canvas).flatten()
            ones = torch.ones_like(covered)
            bare = ones.new_full((canvas**2,), len(windows)).index_add(0, covered, -ones)
            flat = background.flatten(2)[0].to(statistics[0].dtype)
            moments = [
                (_per_image(within).to(flat.dtype).sum(0) + (without * bare).sum(1)) / count
                for within, without in ((inside, flat), (inside * inside, flat * flat))
            ]
            statistics = block.record(moments[0], moments[1], count)
        scale, shift = (part.to(inside.dtype)[:, None, None] for part in block.affine(*statistics))
        inside, background = (_pool(shift.addcmul(maps, scale)) for maps in (inside, background))
        change = inside - _under(background, corners // 2, inside.shape[-1])
        # Added as flat rows, for which the background's gradient is one vectorised sum.
        changes = paste(change, corners // 2, canvas // 2).permute(0, 2, 3, 1)
        rows = changes.flatten(1) + background.permute(0, 2, 3, 1).flatten(1)
        return rows.view_as(changes).permute(0, 3, 1, 2)


def _pool(maps: Tensor) -> Tensor:
    """ReLU and max pooling commute, and this order does a quarter of the work."""
    return max_pool2d(maps, 2).relu()


def _per_image(maps: Tensor) -> Tensor:
    """(images, channels) sums, in the order that is quick for channels-last maps."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2).sum(1)


def _under(background: Tensor, corners: Tensor, side: int) -> Tensor:
    """The squares of one (1, channels, size, size) map that lie at these corners.

    As a matrix product, whose gradient sums over hundreds of windows quickly and precisely.
    """
    step = _GRID * background.shape[-1] // _CANVAS
    squares = background[0].unfold(1, side, step).unfold(2, side, step).permute(1, 2, 3, 4, 0)
    across = len(squares)
    numbers = corners[:, :1] // step * across + corners[:, 1:] // step
    chosen = (numbers == torch.arange(across**2, device=corners.device)).to(squares.dtype)
    rows = chosen @ squares.reshape(across**2, -1)
    return rows.view(len(corners), side, side, -1).permute(0, 3, 1, 2)
