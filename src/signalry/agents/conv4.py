"""Mu & Goodman's encoder: four blocks of convolution, batch norm, ReLU and pooling.

Most of its work lies in the first two blocks, and most of that on black background, where
every image gives the same numbers. So those blocks run on a window around each patch, and
once on the background. Outputs, gradients and batch statistics are those of the plain network.
"""

from math import ceil

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, unfold

from signalry.worlds.pictures import Pictures, paste, pixel_numbers

_CHANNELS = 64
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
        """A batch's mean and variance from its moments, kept as batch norm keeps them."""
        variance = (square - mean**2).clamp_min(0)
        kept_mean, kept_variance = self.kept()
        kept_mean.lerp_(mean.detach(), 0.1)
        kept_variance.lerp_(variance.detach() * (count / (count - 1)), 0.1)
        return mean, variance

    def kept(self) -> tuple[Tensor, Tensor]:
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
            maps = self._second_block(*self._first_block(windows), windows)
        features: Tensor = self.rest(maps).flatten(1)
        return features

    def _first_block(self, windows: Pictures) -> tuple[Tensor, Tensor]:
        """The windows' output, and the one value per channel that lies outside them."""
        block, pixels = self.first, windows.patches
        statistics = block.kept()
        if self.training:
            # The convolution is linear, so its moments follow from those of its input.
            count = len(windows) * windows.canvas**2
            with torch.autocast(pixels.device.type, enabled=False):
                taps, weight = unfold(pixels, 3, padding=1), block.conv.weight.flatten(1)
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
        covered = pixel_numbers(corners, inside.shape[-1], canvas)
        inside = block.conv(inside - level) + _under(background, covered)
        statistics = block.kept()
        if self.training:
            count = len(windows) * canvas**2
            ones = torch.ones_like(covered.flatten())
            bare = ones.new_full((canvas**2,), len(windows)).index_add(0, covered.flatten(), -ones)
            flat = background.flatten(2)[0].float()
            moments = [
                (within.sum((2, 3)).float().sum(0) + (without * bare).sum(1)) / count
                for within, without in ((inside, flat), (inside * inside, flat * flat))
            ]
            statistics = block.record(moments[0], moments[1], count)
        scale, shift = (part.to(inside.dtype)[:, None, None] for part in block.affine(*statistics))
        inside, background = (_pool(shift.addcmul(maps, scale)) for maps in (inside, background))
        covered = pixel_numbers(corners // 2, inside.shape[-1], canvas // 2)
        return paste(inside - _under(background, covered), corners // 2, canvas // 2) + background


def _pool(maps: Tensor) -> Tensor:
    """ReLU and max pooling commute, and this order does a quarter of the work."""
    return max_pool2d(maps, 2).relu()


def _under(background: Tensor, covered: Tensor) -> Tensor:
    """The part of one (1, channels, height, width) map that lies under each window."""
    side = int(covered.shape[1] ** 0.5)
    # In float32, because the gradient sums over hundreds of windows.
    pixels = background.flatten(2)[0].T.float().contiguous().index_select(0, covered.flatten())
    return pixels.to(background.dtype).view(len(covered), side, side, -1).permute(0, 3, 1, 2)
