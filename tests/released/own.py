"""A user's world, encoder and agents."""

import torch
from PIL import Image
from torch import nn

from signalry import custom


class Hues(custom.World):
    def items(self):
        for hue in map(int, self.data.read_text().split()):
            for lightness in (40, 50, 60):
                swatch = Image.new("RGB", (4, 4), f"hsl({hue}, 90%, {lightness}%)")
                yield custom.Item(f"{hue} at {lightness}", {"hue": hue}, image=swatch)

    def concepts(self):
        def arc(start):
            return lambda item: (item.attributes["hue"] - start) % 360 < 90

        return {f"from {start}": arc(start) for start in range(0, 360, 30)}


class Points(custom.World):
    def items(self):
        for x in range(3):
            for y in range(3):
                yield custom.Item(name=f"{x} {y}", attributes={"x": x, "y": y}, features=[x, y, 1])


class MeanColour(custom.Encoder):
    image_size = 4

    def __init__(self, shape):
        super().__init__(shape)
        self.layers = nn.Sequential(nn.Linear(shape[0], 8), nn.Dropout(0.1), nn.Tanh())

    def forward(self, inputs):
        return self.layers(inputs.mean((2, 3)) - 0.5)


class Sketch(custom.Encoder):
    """For ShapeWorld, where the built-in encoders' weights would fill megabytes."""

    image_size = 64

    def __init__(self, shape):
        super().__init__(shape)
        self.layer = nn.Linear(shape[0], 8)

    def forward(self, inputs):
        return self.layer(50 * inputs.mean((2, 3)))


class Projection(custom.Encoder):
    def __init__(self, shape):
        super().__init__(shape)
        self.layer = nn.Linear(shape[0], 8)

    def forward(self, inputs):
        return self.layer(inputs)


class Contrast(custom.Teacher):
    """Sends one position at a time, and scores its own board."""

    def __init__(self, features, symbols, length):
        super().__init__(features, symbols, length)
        self.positions = nn.ModuleList(nn.Linear(features, symbols) for _ in range(length))

    def forward(self, boards, targets, send):
        contrast = (torch.where(targets, 1, -1)[..., None] * boards).mean(1)
        for position in self.positions:
            send(10 * position(contrast)[:, None])
        return (boards * contrast[:, None]).sum(2)


class Matcher(custom.Student):
    def __init__(self, features, symbols, length):
        super().__init__(features, symbols, length)
        self.query = nn.Linear(length * symbols, features)

    def forward(self, boards, messages):
        return (boards * self.query(messages.flatten(1))[:, None]).sum(2)
