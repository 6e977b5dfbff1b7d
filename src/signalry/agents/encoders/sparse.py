"""Feature maps of images that are mostly black, computed only where they differ from black's.

Outputs, gradients and batch statistics are those of the dense layers, to rounding.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, max_pool2d, pad

from signalry.worlds.inputs.pictures import Pictures


class Window(NamedTuple):
    size: int
    stride: int
    padding: int = 0


class Layer(NamedTuple):
    """What a layer's maps are like for every image. Places are numbered row by row."""

    side: int
    # A black image has only a few distinct vectors, since just the padding tells places apart.
    shared: int
    background: Tensor  # (places,): which of those vectors lies at each place
    taps: Tensor  # (shared, window): the previous layer's rows under each; -1 is padding
    reach: Tensor  # (previous places, windows): the places whose windows cover each, or side²
    reach_taps: Tensor  # likewise: where in that window it lies


@dataclass(frozen=True)
class SparseMaps:
    """A batch of (images, channels, side, side) maps, as a table of their distinct vectors."""

    values: Tensor  # (rows, channels): the shared vectors, then one for each image and place below
    images: Tensor
    places: Tensor
    count: int
    canvas: int
    windows: tuple[Window, ...] = ()  # that lead from the pixels to these maps

    @classmethod
    def of(cls, pictures: Pictures) -> Self:
        canvas = pictures.canvas
        images, rows, columns = pictures.patches.amax(1).nonzero().unbind(1)
        corners = pictures.corners[:, 0] * canvas + pictures.corners[:, 1]
        places = corners[images] + rows * canvas + columns
        pixels = pad(pictures.patches[images, :, rows, columns], (0, 0, 1, 0))
        return cls(pixels, images, places, len(pictures), canvas)

    @property
    def layer(self) -> Layer:
        return _layer(self.canvas, self.windows)

    def convolved(self, conv: nn.Conv2d) -> Self:
        maps, taps = self._under(Window(conv.kernel_size[0], conv.stride[0], int(conv.padding[0])))
        inputs = pad(self.values, (0, 0, 0, 1)).index_select(0, taps.flatten())
        weight = conv.weight.permute(0, 2, 3, 1).flatten(1)
        return replace(maps, values=linear(inputs.view(len(taps), -1), weight))

    def normalised(self, norm: nn.BatchNorm2d) -> Self:
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        values = self.values.to(mean.dtype)
        if norm.training:
            layer = self.layer
            total = self.count * layer.side**2
            covered = layer.background[self.places].bincount(minlength=layer.shared)
            bare = self.count * layer.background.bincount() - covered
            shares = pad(bare, (0, len(self.places)), value=1).to(values.dtype) / total
            with torch.autocast("cpu", enabled=False):
                batch_mean = shares @ values
                batch_variance = (shares @ values.square() - batch_mean**2).clamp_min(0)
            mean.lerp_(batch_mean.detach(), 0.1)
            variance.lerp_(batch_variance.detach() * (total / (total - 1)), 0.1)
            mean, variance = batch_mean, batch_variance
        scale = norm.weight * (variance + norm.eps).rsqrt()
        return replace(self, values=(norm.bias - mean * scale).addcmul(values, scale))

    def pooled(self, size: int) -> Self:
        maps, taps = self._under(Window(size, size))
        inputs = self.values.detach().index_select(0, taps.flatten())
        squares = inputs.view(len(taps), size, size, -1).permute(0, 3, 1, 2)
        _, largest = max_pool2d(squares, size, return_indices=True)
        return replace(maps, values=self.values.gather(0, taps.gather(1, largest.flatten(1))))

    def averaged(self, size: int) -> Self:
        maps, taps = self._under(Window(size, size))
        inputs = self.values.index_select(0, taps.flatten())
        return replace(maps, values=inputs.view(*taps.shape, -1).mean(1))

    def rectified(self) -> Self:
        return replace(self, values=self.values.relu())

    def dense(self) -> Tensor:
        layer = self.layer
        rows = layer.background.repeat(self.count, 1)
        rows[self.images, self.places] = torch.arange(layer.shared, len(self.values))
        maps = self.values.index_select(0, rows.flatten())
        return maps.view(self.count, layer.side, layer.side, -1).permute(0, 3, 1, 2)

    def _under(self, window: Window) -> tuple[Self, Tensor]:
        """The next maps, without their values, and the rows under each of their rows' windows.

        The row past the last stands for padding.
        """
        windows = (*self.windows, window)
        layer = _layer(self.canvas, windows)
        width = layer.side**2 + 1
        reached = layer.reach.index_select(0, self.places) + width * self.images[:, None]
        touched = torch.zeros(self.count * width, dtype=torch.bool)
        touched = touched.index_fill_(0, reached.flatten(), True).view(self.count, width)
        images, places = touched[:, :-1].nonzero().unbind(1)
        count = layer.shared + len(places)
        rows = torch.empty(self.count, width, dtype=torch.long)
        rows[:, -1], rows[images, places] = count, torch.arange(layer.shared, count)
        # Each window starts as the background's, and then gets the image's own rows.
        kinds = torch.cat([torch.arange(layer.shared), layer.background[places], torch.tensor([0])])
        taps = layer.taps.where(layer.taps >= 0, len(self.values)).index_select(0, kinds)
        slots = rows.take(reached) * window.size**2 + layer.reach_taps.index_select(0, self.places)
        own = torch.arange(self.layer.shared, len(self.values))
        taps.view(-1)[slots] = own[:, None]
        return replace(self, images=images, places=places, windows=windows), taps[:-1]


@cache
@torch.inference_mode(False)
def _layer(canvas: int, windows: tuple[Window, ...]) -> Layer:
    if not windows:
        return Layer(canvas, 1, torch.zeros(canvas**2, dtype=torch.long), *torch.empty(3, 0))
    (size, stride, padding), before = windows[-1], _layer(canvas, windows[:-1])
    grid = pad(torch.arange(before.side**2).view(before.side, -1), (padding,) * 4, value=-1)
    squares = grid.unfold(0, size, stride).unfold(1, size, stride)
    side, under = len(squares), squares.reshape(-1, size**2)
    rows = before.background[under].where(under >= 0, -1)
    taps, background = rows.unique(dim=0, return_inverse=True)
    # Windows that cover one place differ in their position modulo this, along each axis.
    overlap = -(-size // stride)
    places, within = (under >= 0).nonzero().unbind(1)
    slots = under[places, within], places // side % overlap * overlap + places % side % overlap
    reach = torch.full((before.side**2, overlap**2), side**2)
    reach_taps = torch.zeros_like(reach)
    reach[slots], reach_taps[slots] = places, within
    return Layer(side, len(taps), background, taps, reach, reach_taps)
