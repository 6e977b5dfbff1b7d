"""A simulated partner for ShapeWorld, who knows each item's colour and shape."""

import re
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from signalry.agents.language.player import Board, TextPlayer
from signalry.core.random import uniform
from signalry.games.player import Said
from signalry.metrics.wording import words

WORDS = {
    "red": ("red", "crimson", "scarlet", "ruby"),
    "blue": ("blue", "navy", "azure", "cobalt"),
    "green": ("green", "lime", "emerald"),
    "yellow": ("yellow", "golden", "lemon"),
    "white": ("white", "ivory", "snowy"),
    "gray": ("gray", "grey", "silver", "ashen"),
    "circle": ("circle", "disc", "dot", "ball"),
    "square": ("square", "box", "tile"),
    "rectangle": ("rectangle", "bar", "brick", "oblong"),
    "ellipse": ("ellipse", "oval", "egg"),
    "triangle": ("triangle", "wedge", "pyramid"),
}
FEATURES = {word: feature for feature, synonyms in WORDS.items() for word in synonyms}
_PHRASES = ("{c} {s}", "the {c} {s}", "a {s} that is {c}", "pick the {c} {s}", "{s} in {c}")
_RESERVED_PHRASES = ("find something {c} shaped like a {s}", "my {s} looks {c}")


def skewed_choice(options: Sequence[str], draw: float) -> str:
    """Picks an option with a uniform random number. Earlier options are likelier."""
    return options[int(len(options) * draw**2)]


class ScriptedPartner(TextPlayer):
    """As a listener it picks the item that best fits the colour and shape words that it hears."""

    def __init__(self, meaning: Callable[[str], str], *, reserved: bool = False) -> None:
        """With `reserved`, it uses only the phrases that are held out for evaluation."""
        self._meaning, self._reserved = meaning, reserved

    def describe(
        self, boards: Sequence[Board], targets: Tensor, rng: torch.Generator
    ) -> list[Said]:
        places, draws = targets.int().argmax(1).tolist(), uniform(rng, len(boards), 3).tolist()
        return [Said(self._say(*row)) for row in zip(boards, places, draws, strict=True)]

    def _say(self, board: Board, place: int, draws: list[float]) -> str:
        colours, shapes = zip(*(self._meaning(name).split() for name in board), strict=True)
        colour, shape = colours[place], shapes[place]
        phrases = list(_RESERVED_PHRASES if self._reserved else _PHRASES)
        if not self._reserved:
            phrases += ["the {c} one"] * (colours.count(colour) == 1)
            phrases += ["the only {s}"] * (shapes.count(shape) == 1)
        options = (phrases, WORDS[colour], WORDS[shape])
        phrase, c, s = map(skewed_choice, options, draws)
        return re.sub(r"\ba (?=[aeiou])", "an ", phrase.format(c=c, s=s))

    def scores(self, boards: Sequence[Board], texts: Sequence[str], rng: torch.Generator) -> Tensor:
        fits = torch.tensor([self._fit(*row) for row in zip(boards, texts, strict=True)])
        return 10 * fits + uniform(rng, *fits.shape) / 100

    def _fit(self, board: Board, message: str) -> list[int]:
        heard = [FEATURES[word] for word in words(message) if word in FEATURES]
        # Only the first two count, or listing everything would cost a speaker nothing.
        named = set(list(dict.fromkeys(heard))[:2])
        return [len(named.intersection(self._meaning(name).split())) for name in board]
