"""A simulated partner for ShapeWorld's concepts, who says and parses "and", "or" and "not"."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from signalry.agents.language.player import Board, TextPlayer
from signalry.agents.partners.scripted import FEATURES, WORDS, skewed_choice
from signalry.core.random import uniform
from signalry.games.player import Said
from signalry.metrics.wording import words

_NEGATIONS = ("not", "non", "neither", "nor")
_TEMPLATES = ("{}", "they are {}", "whatever is {}", "pick all that are {}")
_RESERVED_TEMPLATES = ("find what looks {}", "mine are {} today")
CERTAIN = 10.0  # as a logit


@runtime_checkable
class Shapes(Protocol):
    """A dataset of coloured shapes. Each kind is named by a colour and a shape."""

    def kind(self, name: str) -> str: ...

    def likeliest_concept(self, board: Sequence[str], targets: Sequence[bool]) -> str: ...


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


class LogicalPartner(TextPlayer):
    """Infers the concept from its own board, and phrases it in one of many ways.

    It picks what a message literally fits, or nothing if that names no colour or shape.
    """

    def __init__(self, shapes: Shapes, *, reserved: bool = False) -> None:
        """With `reserved`, it uses only the templates that are held out for evaluation."""
        self._shapes, self._templates = shapes, _RESERVED_TEMPLATES if reserved else _TEMPLATES

    def describe(
        self, boards: Sequence[Board], targets: Tensor, rng: torch.Generator
    ) -> list[Said]:
        formulas = map(self._shapes.likeliest_concept, boards, targets.tolist())
        draws = uniform(rng, len(boards), 7).tolist()
        return [Said(self._say(*row)) for row in zip(formulas, draws, strict=True)]

    def _say(self, formula: str, draws: list[float]) -> str:
        terms, either = _parse(formula)
        draw = iter(draws).__next__
        if draw() < 0.5:
            terms.reverse()
        names = [skewed_choice(WORDS[term.feature], draw()) for term in terms]
        said = [
            f"{skewed_choice(('not', 'non'), draw())} {name}" if term.negated else name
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
        return skewed_choice(self._templates, draw()).format(skewed_choice(phrases, draw()))

    def scores(self, boards: Sequence[Board], texts: Sequence[str], rng: torch.Generator) -> Tensor:
        fits = torch.tensor([self._fit(*row) for row in zip(boards, texts, strict=True)])
        return torch.where(fits, CERTAIN, -CERTAIN)

    def _fit(self, board: Board, message: str) -> list[bool]:
        terms, either = _parse(message)
        holds = any if either or not terms else all
        kinds = [self._shapes.kind(name).split() for name in board]
        return [holds((feature in kind) != negated for feature, negated in terms) for kind in kinds]
