"""Convolutional encoders, which know nothing of what an image shows."""

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pad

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


def feature_maps(network: nn.Module, pictures: Pictures, *, maximum: bool = False) -> Tensor:
    """The last block's maps or, with `maximum`, their global maximum.

    A CPU skips the black margins. A GPU would lose more by waiting for their size.
    """
    blocks = [block for block in network.modules() if isinstance(block, Block)]
    if pictures.patches.is_cpu and pictures.side <= pictures.canvas // 2:
        sparse = SparseMaps.of(pictures)
        for block in blocks:
            sparse = block.sparse(sparse)
        while maximum and sparse.layer.side > 1:  # small windows hold less background
            sparse = sparse.pooled(min(4, sparse.layer.side))
        return sparse.dense()
    maps = pictures.whole().contiguous(memory_format=torch.channels_last)
    for block in blocks:
        maps = block(maps)
    return max_pool2d(maps, maps.shape[-1]) if maximum else maps


class Conv4(nn.Module):
    """Mu & Goodman's encoder. Its features are a 4x4 map, so they tell where things are."""

    features = 1024

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second, *rest = (Block(n, 64, pools=True) for n in (3, 64, 64, 64))
        self.rest = nn.ModuleList(rest)

    def forward(self, pictures: Pictures) -> Tensor:
        return feature_maps(self, pictures).flatten(1)


class Conv3(nn.Module):
    """Three blocks and a global maximum, which says what is there and not where."""

    features = 13

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([Block(3, 16, 2), Block(16, 32, 2), Block(32, 48)])
        self.head = nn.Sequential(
            nn.Linear(48, self.features - 1, bias=False), Whitening(self.features - 1)
        )

    def forward(self, pictures: Pictures) -> Tensor:
        features = self.head(feature_maps(self, pictures, maximum=True).flatten(1))
        return pad(features, (0, 1), value=1)  # the constant gives dot products a bias term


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
