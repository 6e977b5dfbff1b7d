"""An agent's encoder, whichever kind it is and whatever form items come in."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from signalry.agents.bases import Encoder, own_network
from signalry.agents.emergent.settings import VECTOR_ENCODERS
from signalry.agents.encoders.convolutional import Conv3, Conv3Grid, Conv4
from signalry.agents.encoders.glance import Glance
from signalry.core import SignalryError
from signalry.core.code import find, is_own
from signalry.games.boards import Inputs
from signalry.worlds.inputs.backbone import Backbone
from signalry.worlds.inputs.pictures import Pictures
from signalry.worlds.inputs.sources import LazyImages

SMALL_SIDE = 64  # of ShapeWorld's images, which the encoders of pixels were made for
_IMAGES_AT_ONCE = 64
_OUTPUT_NORM = 2


class Linear(nn.Module):
    """A learned map of fixed vectors, such as a frozen backbone's features.

    Outputs have a fixed norm; otherwise unfamiliar items would get smaller ones, and fewer picks.
    """

    features = 65

    def __init__(self, size: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(size, affine=False)
        self.map = nn.Linear(size, self.features - 1)

    def forward(self, vectors: Tensor) -> Tensor:
        # The constant feature gives dot products a bias term.
        return pad(_OUTPUT_NORM * normalize(self.map(self.norm(vectors))), (0, 1), value=1)


class _OfTensors(nn.Module):
    """A network that takes a plain tensor: whole images, or vectors."""

    def __init__(self, network: nn.Module, features: int) -> None:
        super().__init__()
        self.network, self.features = network, features

    def forward(self, views: Pictures | Tensor) -> Tensor:
        if isinstance(views, Pictures):
            views = views.whole()
        features: Tensor = self.network(views)
        return features


AnyEncoder = Conv3 | Conv3Grid | Conv4 | Glance | Linear | _OfTensors
FROM_PIXELS: dict[str, Callable[[], AnyEncoder]] = {
    "conv3": Conv3,
    "conv3-grid": Conv3Grid,
    "conv4": Conv4,
    "glance": Glance,
}


def image_side(encoder: str, backbone: str) -> int | None:
    """The side of the encoder's input images, in pixels; None if it takes vectors."""
    if is_own(encoder):
        return find("agents.encoder", encoder, Encoder).image_size
    if encoder == "finetune":
        return Backbone(backbone).side
    return None if encoder in VECTOR_ENCODERS else SMALL_SIDE


def new_encoder(name: str, shape: tuple[int, ...], backbone: str) -> AnyEncoder:
    if name in FROM_PIXELS:
        return FROM_PIXELS[name]()
    if name == "linear":
        return Linear(shape[0])
    if name == "identity":
        return _OfTensors(nn.Identity(), shape[0])
    if name == "finetune":
        pretrained = Backbone(backbone)
        return _OfTensors(pretrained, pretrained.features)
    network = own_network("agents.encoder", name, Encoder, shape)
    with torch.no_grad():
        output = network.eval()(torch.zeros(2, *shape))
    expect(name, "features", output, "(items, features)", (2, None))
    return _OfTensors(network, output.shape[1])


def expect(name: str, what: str, given: object, wanted: str, sizes: tuple[int | None, ...]) -> None:
    """Refuses what a user's class gave, unless it has these sizes; None is any size."""
    found = type(given).__name__
    if isinstance(given, Tensor):
        pairs = zip(sizes, given.shape, strict=True)
        if given.ndim == len(sizes) and all(size in (None, own) for size, own in pairs):
            return
        found = f"shape {tuple(given.shape)}"
    raise SignalryError(f"{name} gave {what} of {found}; they should be {wanted}")


class WithEncoder(nn.Module):
    """The base of teachers and students. In evaluation, it encodes each image file only once."""

    def __init__(self, encoder: AnyEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self._feature_cache: dict[int, Tensor] = {}

    def train(self, mode: bool = True) -> Self:
        self._feature_cache.clear()  # evaluation begins with `eval`, and weights may have changed
        return super().train(mode)

    def _plain_inputs(self, boards: Tensor) -> Inputs:
        """Wraps (games, places, features) vectors or (games, places, 3, side, side) pixels."""
        items = boards.flatten(0, 1)
        index = torch.arange(len(items), device=items.device).view(boards.shape[:2])
        corners = index.new_zeros(len(items), 2)
        return Inputs(Pictures(items, corners, items.shape[-1]) if items.ndim > 2 else items, index)

    def see(self, boards: Inputs) -> Tensor:
        """Encodes the boards' pictures: (pictures, features)."""
        if boards.features is not None:
            return boards.features
        if not isinstance(views := boards.pictures, LazyImages):
            features: Tensor = self.encoder(views)
            return features
        numbers = views.numbers.tolist()
        new = sorted(set(numbers) - self._feature_cache.keys())
        for start in range(0, len(new), _IMAGES_AT_ONCE):
            some = new[start : start + _IMAGES_AT_ONCE]
            self._feature_cache.update(zip(some, self.encoder(views.read(some)), strict=True))
        return torch.stack([self._feature_cache[number] for number in numbers])
