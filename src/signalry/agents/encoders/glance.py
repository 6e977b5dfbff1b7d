"""A small encoder for one object on black, which sees a crop centred on the object."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from signalry.worlds.inputs.pictures import CROP, Pictures, locate_object

_STREAM = 32


def _layers(*sizes: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class Glance(nn.Module):
    """Two streams side by side: the brightness of a crop, and the object's colour and position.

    They meet only in a dot product, so no feature can single out one pairing of a shape
    with a colour. That is what lets agents handle pairings that they never trained on.
    """

    features = 2 * _STREAM + 1

    def __init__(self) -> None:
        super().__init__()
        self.form = _layers(CROP**2, 128, 64, _STREAM)
        self.ink = _layers(5, 64, _STREAM)

    def forward(self, pictures: Pictures) -> Tensor:
        with torch.autocast(pictures.patches.device.type, enabled=False):
            crop, colour, place = locate_object(pictures)
        streams = torch.cat([self.form(crop), self.ink(torch.cat([colour, place], 1))], 1)
        # The constant feature gives dot products a bias term.
        return functional.pad(streams, (0, 1), value=1)
