"""A world, an encoder and two agents of one's own. own_code.toml names them; each works alone."""

from PIL import Image
from torch import nn

from signalry import custom


class Hues(custom.World):
    """Swatches around the colour wheel. A concept is an arc of it."""

    def items(self):
        for hue in range(0, 360, 10):
            for lightness in (40, 45, 50, 55, 60):
                swatch = Image.new("RGB", (8, 8), f"hsl({hue}, 90%, {lightness}%)")
                yield custom.Item(f"{hue}° at {lightness}%", {"hue": hue}, image=swatch)

    def concepts(self):
        def arc(start):
            return lambda item: (item.attributes["hue"] - start) % 360 < 90

        return {f"from {start}°": arc(start) for start in range(0, 360, 20)}


class MeanColour(custom.Encoder):
    image_size = 8

    def __init__(self, shape):
        super().__init__(shape)
        self.layers = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 16))

    def forward(self, inputs):
        return self.layers(inputs.mean((2, 3)) - 0.5)


class Contrast(custom.Teacher):
    """Says how its targets differ from its distractors."""

    def __init__(self, features, symbols, length):
        super().__init__(features, symbols, length)
        self.logits = nn.Sequential(
            nn.BatchNorm1d(features),
            nn.Linear(features, length * symbols),
            nn.Unflatten(1, (length, symbols)),
        )

    def forward(self, boards, targets, send):
        signs = 2.0 * targets[..., None] - 1
        send(self.logits((signs * boards).mean(1)))


class Matcher(custom.Student):
    def __init__(self, features, symbols, length):
        super().__init__(features, symbols, length)
        self.query = nn.Linear(length * symbols, features)

    def forward(self, boards, messages):
        return (boards * self.query(messages.flatten(1))[:, None]).sum(2)
