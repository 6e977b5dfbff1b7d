"""Convolutional encoders, which know nothing of what an image shows."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d, pad

from signalry.agents.encoders.sparse import SparseMaps
from signalry.worlds.inputs.pictures import Pictures


class Block(nn.Module):
    """A 3x3 convolution, batch norm, ReLU and, if it `pools`, a 2x2 maximum."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, *, pools: bool = False) -> None:
        super().__init__()
        self.pools = pools
        # Batch norm would cancel a bias.
        self.conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    # ReLU and max pooling commute, and pooling first does a quarter of the work.
    def forward(self, maps: Tensor) -> Tensor:
        maps = self.norm(self.conv(maps))
        return (max_pool2d(maps, 2) if self.pools else maps).relu_()

    def sparse(self, maps: SparseMaps) -> SparseMaps:
        maps = maps.convolved(self.conv).normalised(self.norm)
        return (maps.pooled(2) if self.pools else maps).rectified()


def feature_maps(network: nn.Module, pictures: Pictures) -> SparseMaps | Tensor:
    """The last block's maps.

    A CPU skips the black margins. A GPU would lose more by waiting for their size.
    """
    blocks = [block for block in network.modules() if isinstance(block, Block)]
    if pictures.patches.is_cpu and pictures.side <= pictures.canvas // 2:
        sparse = SparseMaps.of(pictures)
        for block in blocks:
            sparse = block.sparse(sparse)
        return sparse
    maps = pictures.whole().contiguous(memory_format=torch.channels_last)
    for block in blocks:
        maps = block(maps)
    return maps


def _flat(maps: SparseMaps | Tensor) -> Tensor:
    return (maps if isinstance(maps, Tensor) else maps.dense()).flatten(1)


def _on_grid(maps: SparseMaps | Tensor, pool: Callable[[Tensor], Tensor]) -> Tensor:
    """The dense 4x4 maps that `pool` makes of 16x16 ones."""
    return pool(maps) if isinstance(maps, Tensor) else maps.reduced(4, pool).dense()


def _maxima(maps: Tensor) -> Tensor:
    return max_pool2d(maps, 4)


def _maxima_and_means(maps: Tensor) -> Tensor:
    return torch.cat([max_pool2d(maps, 4), avg_pool2d(maps, 4)], 1)


def _three_blocks() -> nn.ModuleList:
    """They turn 64x64 pixels into a 16x16 map of 48 channels."""
    return nn.ModuleList([Block(3, 16, 2), Block(16, 32, 2), Block(32, 48)])


class Conv4(nn.Module):
    """Mu & Goodman's encoder. Its features are a 4x4 map, so they tell where things are."""

    features = 1024

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second, *rest = (Block(n, 64, pools=True) for n in (3, 64, 64, 64))
        self.rest = nn.ModuleList(rest)

    def forward(self, pictures: Pictures) -> Tensor:
        return _flat(feature_maps(self, pictures))


class Conv3(nn.Module):
    """Three blocks and a global maximum, which says what is there and not where."""

    features = 13

    def __init__(self) -> None:
        super().__init__()
        self.blocks = _three_blocks()
        self.head = nn.Sequential(
            nn.Linear(48, self.features - 1, bias=False), Whitening(self.features - 1)
        )

    def forward(self, pictures: Pictures) -> Tensor:
        features = self.head(_flat(_maxima(_on_grid(feature_maps(self, pictures), _maxima))))
        return pad(features, (0, 1), value=1)  # the constant gives dot products a bias term


class Conv3Grid(nn.Module):
    """Three blocks. A global maximum says what is there, and means on a 4x4 grid say where."""

    features = 17

    def __init__(self) -> None:
        super().__init__()
        self.blocks = _three_blocks()
        self.what = nn.Linear(48, 12, bias=False)
        self.where = nn.Linear(48 * 4 * 4, 4, bias=False)
        self.whitening = Whitening(self.features - 1)

    def forward(self, pictures: Pictures) -> Tensor:
        maxima, means = _on_grid(feature_maps(self, pictures), _maxima_and_means).chunk(2, 1)
        features = torch.cat([self.what(_flat(_maxima(maxima))), self.where(_flat(means))], 1)
        return pad(self.whitening(features), (0, 1), value=1)


class Whitening(nn.Module):
    """Batch norm that also decorrelates, so that no easy distinction fills every feature."""

    mean: Tensor
    covariance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("covariance", torch.eye(size))

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            features, mean, covariance = features.to(self.mean.dtype), self.mean, self.covariance
            if self.training:
                mean = features.mean(0)
                covariance = (features - mean).T @ (features - mean) / len(features)
                self.mean.lerp_(mean.detach(), 0.1)
                self.covariance.lerp_(covariance.detach(), 0.1)
            ridge = 0.01 * covariance.diagonal().mean() + 1e-6
            root, _ = torch.linalg.cholesky_ex(covariance + ridge.expand_as(mean).diag())
            white: Tensor = torch.linalg.solve_triangular(
                root.T, features - mean, upper=True, left=False
            )
        return white
