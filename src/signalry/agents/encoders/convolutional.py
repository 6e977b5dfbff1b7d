"""Convolutional encoders, which know nothing of what an image shows."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from signalry.agents.encoders.sparse import SparseMaps
from signalry.worlds.inputs.pictures import Pictures


class Block(nn.Module):
    """A 3x3 convolution, batch norm and ReLU. It halves the side, by pooling or by a stride."""

    def __init__(self, inputs: int, outputs: int, *, pools: bool) -> None:
        super().__init__()
        self.pools = pools
        # Batch norm would cancel a bias.
        self.conv = nn.Conv2d(inputs, outputs, 3, 1 if pools else 2, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    # ReLU and max pooling commute, and pooling first does a quarter of the work.
    def forward(self, maps: Tensor) -> Tensor:
        maps = self.norm(self.conv(maps))
        return (max_pool2d(maps, 2) if self.pools else maps).relu_()

    def sparse(self, maps: SparseMaps) -> SparseMaps:
        maps = maps.convolved(self.conv).normalised(self.norm)
        return (maps.pooled(2) if self.pools else maps).rectified()


def feature_maps(blocks: Sequence[Block], pictures: Pictures, *, maximum: bool = False) -> Tensor:
    """The last block's maps or, with `maximum`, their global maximum.

    A CPU skips the black margins. A GPU would lose more by waiting for their size.
    """
    if pictures.patches.is_cpu and pictures.side <= pictures.canvas // 2:
        sparse = SparseMaps.of(pictures)
        for block in blocks:
            sparse = block.sparse(sparse)
        return (sparse.pooled(sparse.layer.side) if maximum else sparse).dense()
    maps = pictures.whole()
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
        blocks = [block for block in self.modules() if isinstance(block, Block)]
        return feature_maps(blocks, pictures).flatten(1)


class Conv3(nn.Module):
    """Three strided blocks and a global maximum, which says what is there and not where."""

    channels = (3, 24, 48, 64)
    features = channels[-1]

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(*pair, pools=False) for pair in pairwise(self.channels))

    def forward(self, pictures: Pictures) -> Tensor:
        blocks = [block for block in self.modules() if isinstance(block, Block)]
        return feature_maps(blocks, pictures, maximum=True).flatten(1)
