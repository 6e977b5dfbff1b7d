"""An agent's encoder, whichever kind it is and whatever form items come in."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from signalry.agents.emergent.own import Encoder
from signalry.agents.encoders.conv4 import Conv4
from signalry.agents.encoders.glance import Glance
from signalry.core import SignalryError
from signalry.core.code import own_class
from signalry.worlds.inputs.backbone import Backbone
from signalry.worlds.inputs.pictures import Pictures
from signalry.worlds.inputs.views import Stills, Views

SMALL_SIDE = 64  # of ShapeWorld's images, which conv4 and glance were made for
_STILLS_AT_ONCE = 64
_LENGTH = 2


class Linear(nn.Module):
    """A learned map of fixed vectors, such as a frozen backbone's features.

    Its outputs have one length. Unfamiliar items would come out shorter, and be picked less.
    """

    features = 65

    def __init__(self, size: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(size, affine=False)
        self.map = nn.Linear(size, self.features - 1)

    def forward(self, vectors: Tensor) -> Tensor:
        # The constant feature lets a dot product carry a threshold.
        return pad(_LENGTH * normalize(self.map(self.norm(vectors))), (0, 1), value=1)


class _OfTensors(nn.Module):
    """A network that takes a plain tensor: whole images, or vectors."""

    def __init__(self, network: nn.Module, features: int) -> None:
        super().__init__()
        self.network, self.features = network, features

    def forward(self, views: Pictures | Tensor) -> Tensor:
        if isinstance(views, Pictures):
            views = views.patches if views.side == views.canvas else views.whole()
        features: Tensor = self.network(views)
        return features


AnyEncoder = Conv4 | Glance | Linear | _OfTensors


def takes_pixels(encoder: str) -> bool:
    """If not, it takes vectors: items' own, or a frozen backbone's features of their images."""
    return bool(_own(encoder).image_size) if ":" in encoder else encoder != "linear"


def image_side(encoder: str, backbone: str) -> int:
    if encoder == "finetune":
        return Backbone(backbone).side
    return (":" in encoder and _own(encoder).image_size) or SMALL_SIDE


def _own(name: str) -> type[Encoder]:
    return own_class("agents.encoder", name, Encoder)


def new_encoder(name: str, shape: tuple[int, ...], backbone: str) -> AnyEncoder:
    if name in ("conv4", "glance"):
        return Conv4() if name == "conv4" else Glance()
    if name == "linear":
        return Linear(shape[0])
    if name == "finetune":
        pretrained = Backbone(backbone)
        return _OfTensors(pretrained, pretrained.features)
    network = _own(name)(shape)
    with torch.no_grad():
        output = network.eval()(torch.zeros(2, *shape))
    expect(name, "features", output, "(items, features)", (2, None))
    return _OfTensors(network, output.shape[1])


def expect(name: str, what: str, given: object, wanted: str, sizes: tuple[int | None, ...]) -> None:
    """Refuses what a user's class gave, unless it has these sizes; None is any size."""
    shape = tuple(given.shape) if isinstance(given, Tensor) else None
    fits = shape is not None and len(shape) == len(sizes)
    if not (
        fits and all(size in (None, own) for size, own in zip(sizes, shape or (), strict=True))
    ):
        found = type(given).__name__ if shape is None else f"shape {shape}"
        raise SignalryError(f"{name} gave {what} of {found}; they should be {wanted}")


class Seeing(nn.Module):
    """The base of both agents: it has an encoder, and under test encodes each still only once."""

    def __init__(self, encoder: AnyEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self._remembered: dict[int, Tensor] = {}

    def train(self, mode: bool = True) -> Self:
        self._remembered.clear()  # every test begins with `eval`, and weights may have changed
        return super().train(mode)

    def see(self, views: Views) -> Tensor:
        """(items, features)."""
        if not isinstance(views, Stills):
            features: Tensor = self.encoder(views)
            return features
        numbers = views.numbers.tolist()
        new = sorted(set(numbers) - self._remembered.keys())
        for start in range(0, len(new), _STILLS_AT_ONCE):
            some = new[start : start + _STILLS_AT_ONCE]
            self._remembered.update(zip(some, self.encoder(views.read(some)), strict=True))
        return torch.stack([self._remembered[number] for number in numbers])
