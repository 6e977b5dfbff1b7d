"""A simulated partner for ShapeWorld's concepts, who says and parses "and", "or" and "not"."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from signalry.agents.language.model import Board
from signalry.agents.language.roles import Utterance
from signalry.agents.partners.scripted import FEATURES, WORDS, favoured
from signalry.core.random import uniform
from signalry.metrics.wording import words

_NEGATIONS = ("not", "non", "neither", "nor")
_FRAMES = ("{}", "they are {}", "whatever is {}", "pick all that are {}")
_RESERVED_FRAMES = ("find what looks {}", "mine are {} today")
_CERTAIN = 10.0  # as a logit


class _Term(NamedTuple):
    feature: str
    negated: bool


def _parse(text: str) -> tuple[list[_Term], bool]:
    """The first two colours or shapes named, and whether one of them is enough."""
    terms, negated, either = [], False, False
    for word in words(text):
        if word in FEATURES:
            terms.append(_Term(FEATURES[word], negated))
            negated = False
            if len(terms) == 2:
                break
        negated |= word in _NEGATIONS
        either |= word == "or"
    return terms, either


class LogicalSpeaker:
    """Works a concept out from its own board, and words it in one of many ways."""

    def __init__(
        self, guess: Callable[[Board, Sequence[bool]], str], *, reserved: bool = False
    ) -> None:
        """With `reserved`, it uses only frames that are kept out of play."""
        self._guess, self._frames = guess, _RESERVED_FRAMES if reserved else _FRAMES

    def speak(
        self, boards: Sequence[Board], targets: Tensor, rng: torch.Generator
    ) -> list[Utterance]:
        formulas = map(self._guess, boards, targets.tolist())
        draws = uniform(rng, len(boards), 7).tolist()
        return [Utterance(self._say(*row)) for row in zip(formulas, draws, strict=True)]

    def _say(self, formula: str, draws: list[float]) -> str:
        terms, either = _parse(formula)
        draw = iter(draws).__next__
        if draw() < 0.5:
            terms.reverse()
        names = [favoured(WORDS[term.feature], draw()) for term in terms]
        said = [
            f"{favoured(('not', 'non'), draw())} {name}" if term.negated else name
            for term, name in zip(terms, names, strict=True)
        ]
        if len(terms) == 1:
            phrases = said
        elif either:
            phrases = ["{} or {}".format(*said), "either {} or {}".format(*said)]
        else:
            phrases = ["{} and {}".format(*said)]
            if all(term.negated for term in terms):
                phrases.append("neither {} nor {}".format(*names))
            elif any(term.negated for term in terms):
                phrases.append("{} but {}".format(*said))
            else:
                phrases.append("both {} and {}".format(*said))
        return favoured(self._frames, draw()).format(favoured(phrases, draw()))


class LogicalListener:
    """Picks what the words literally fit. If they name no colour or shape, it picks nothing."""

    def __init__(self, meaning: Callable[[str], str]) -> None:
        self._meaning = meaning

    def listen(
        self, boards: Sequence[Board], messages: Sequence[str], rng: torch.Generator
    ) -> Tensor:
        fits = torch.tensor([self._fit(*row) for row in zip(boards, messages, strict=True)])
        return torch.where(fits, _CERTAIN, -_CERTAIN)

    def _fit(self, board: Board, message: str) -> list[bool]:
        terms, either = _parse(message)
        holds = any if either or not terms else all
        kinds = [self._meaning(name).split() for name in board]
        return [holds((feature in kind) != negated for feature, negated in terms) for kind in kinds]
