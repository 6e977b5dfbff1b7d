"""Feature maps of images that are mostly black, computed only where they differ from black's.

Outputs, gradients and batch statistics are those of the dense layers, to rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear, max_pool2d, pad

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
    # (previous places, windows): the places whose windows cover each, or side². At a stride of 1,
    # the windows are in the order of the taps.
    reach: Tensor
    reach_taps: Tensor  # likewise: where in that window it lies


@dataclass(frozen=True)
class SparseMaps:
    """A batch of (images, channels, side, side) maps, as a table of their distinct vectors."""

    # (rows, channels): the shared vectors, one for each image and place below, and spare ones.
    values: Tensor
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
        window = Window(conv.kernel_size[0], conv.stride[0], int(conv.padding[0]))
        if window.stride > 1 or not self.windows:
            maps, taps = self._under(window)
            return replace(maps, values=_convolution(self.values, taps, conv.weight))
        # Windows now outnumber rows, so each row is first multiplied by the weights of every tap.
        weight = conv.weight.permute(2, 3, 0, 1).flatten(0, 2)
        if self.values.requires_grad:
            return self._spread(window, conv.weight, weight)
        maps, taps = self._under(window)
        terms = linear(pad(self.values, (0, 0, 0, 1)), weight).view(-1, conv.out_channels)
        bags = torch.arange(window.size**2).add(taps, alpha=window.size**2)
        return replace(maps, values=embedding_bag(bags, terms, mode="sum"))

    def _spread(self, window: Window, weight: Tensor, by_tap: Tensor) -> Self:
        """Adds what each row changes to a black image's outputs. A bag's gradient is far slower."""
        maps, reached = self._reached(window)
        taps = maps.layer.taps.where(maps.layer.taps >= 0, self.layer.shared)
        shared = self.values[: self.layer.shared]
        values = _convolution(shared, taps, weight).index_select(0, maps._backgrounds)
        terms = linear(self.values - shared.index_select(0, self._backgrounds), by_tap)
        others = (0, 0, len(shared), len(self.values) - len(shared) - len(reached))
        rows = pad(reached, others, value=len(values) - 1).flatten()
        return replace(maps, values=values.index_add_(0, rows, terms.view(len(rows), -1)))

    def normalised(self, norm: nn.BatchNorm2d) -> Self:
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        values = self.values.to(mean.dtype)
        if norm.training:
            layer = self.layer
            total = self.count * layer.side**2
            covered = layer.background[self.places].bincount(minlength=layer.shared)
            bare = self.count * layer.background.bincount() - covered
            counts = pad(bare, (0, len(self.places)), value=1).to(values.dtype)
            shares = pad(counts, (0, len(values) - len(counts))) / total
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
        squares = _squares(self.values.detach(), taps, size)
        _, largest = max_pool2d(squares, size, return_indices=True)
        return replace(maps, values=self.values.gather(0, taps.gather(1, largest.flatten(1))))

    def reduced(self, size: int, pool: Callable[[Tensor], Tensor]) -> Self:
        """After `pool`, which turns each square of this side into one place."""
        maps, taps = self._under(Window(size, size))
        return replace(maps, values=pool(_squares(self.values, taps, size)).flatten(1))

    def rectified(self) -> Self:
        return replace(self, values=self.values.relu())

    def dense(self) -> Tensor:
        layer = self.layer
        rows = layer.background.repeat(self.count, 1)
        rows[self.images, self.places] = self._own_rows()
        maps = self.values.index_select(0, rows.flatten())
        return maps.view(self.count, layer.side, layer.side, -1).permute(0, 3, 1, 2)

    @property
    def _backgrounds(self) -> Tensor:
        """For each row, the shared one that a black image has in its place."""
        layer = self.layer
        rows = torch.cat([torch.arange(layer.shared), layer.background[self.places]])
        return pad(rows, (0, _with_spares(len(rows)) - len(rows)))

    def _reached(self, window: Window) -> tuple[Self, Tensor]:
        """The next maps, without their values, and their rows whose windows cover each own row.

        Where there is no such window, the last spare row stands in.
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
        rows[:, -1] = _with_spares(count) - 1
        rows[images, places] = torch.arange(layer.shared, count)
        return replace(self, images=images, places=places, windows=windows), rows.take(reached)

    def _under(self, window: Window) -> tuple[Self, Tensor]:
        """The next maps, without their values, and the rows under each of their rows' windows.

        The row past the last stands for padding.
        """
        maps, reached = self._reached(window)
        layer = maps.layer
        # Each window starts as the background's, and then gets the image's own rows.
        taps = layer.taps.where(layer.taps >= 0, len(self.values))
        taps = taps.index_select(0, maps._backgrounds)
        slots = reached * window.size**2 + layer.reach_taps.index_select(0, self.places)
        taps.view(-1)[slots] = self._own_rows()[:, None]
        return maps, taps

    def _own_rows(self) -> Tensor:
        return torch.arange(self.layer.shared, self.layer.shared + len(self.places))


def _squares(values: Tensor, taps: Tensor, size: int) -> Tensor:
    """(windows, channels, size, size)"""
    inputs = values.index_select(0, taps.flatten())
    return inputs.view(len(taps), size, size, -1).permute(0, 3, 1, 2)


def _convolution(values: Tensor, taps: Tensor, weight: Tensor) -> Tensor:
    inputs = pad(values, (0, 0, 0, 1)).index_select(0, taps.flatten())
    return linear(inputs.view(len(taps), -1), weight.permute(0, 2, 3, 1).flatten(1))


def _with_spares(rows: int) -> int:
    """Up to a sixteenth more. Sizes then recur, and oneDNN compiles a kernel for each only once."""
    unit = 1 << max(0, rows.bit_length() - 5)
    return (rows // unit + 1) * unit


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
    # Windows that cover one place hold it a whole number of strides apart, along each axis.
    overlap = -(-size // stride)
    places, within = (under >= 0).nonzero().unbind(1)
    slots = under[places, within], within // size // stride * overlap + within % size // stride
    reach = torch.full((before.side**2, overlap**2), side**2)
    reach_taps = torch.zeros_like(reach)
    reach[slots], reach_taps[slots] = places, within
    return Layer(side, len(taps), background, taps, reach, reach_taps)
