"""A simulated partner for any world, who knows its descriptions, classes and attributes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from signalry.agents.language.player import Board, TextPlayer
from signalry.agents.partners.logical import CERTAIN
from signalry.agents.partners.scripted import favoured
from signalry.core import SignalryError
from signalry.core.random import integers, numpy_stream, uniform
from signalry.games.boards import as_places
from signalry.games.player import Said
from signalry.metrics.wording import words
from signalry.worlds.dataset import Dataset
from signalry.worlds.item import CLASS

_TEMPLATES = ("{}", "the {}", "pick the {}")
_RESERVED_TEMPLATES = ("find {} please", "mine is {}")
_FILLERS = frozenset(words(" ".join([*_TEMPLATES, *_RESERVED_TEMPLATES])))
_CONNECTIVES = frozenset({"and", "or", "not"})
_MOST_CANDIDATES = 40  # terms that are tried in combination


class _Known(NamedTuple):
    labels: list[str]  # its class, its attributes, and the user's concepts that it fits
    described: list[str]  # the words of its descriptions
    text: str  # all of that, in which a term is found as " term "
    ngrams: set[str]


class DescribingPartner(TextPlayer):
    """For one target it gives a description, or else enough labels to single the target out.

    For a set it says the shortest formula that fits its own board, such as "red and not cup".
    As a listener it matches words literally, so it knows no synonyms.
    """

    def __init__(self, dataset: Dataset, *, many_picks: bool, reserved: bool = False) -> None:
        """With `reserved`, it uses only the templates that are held out for evaluation."""
        self._dataset, self.many_picks = dataset, many_picks
        self._templates = _RESERVED_TEMPLATES if reserved else _TEMPLATES
        self._known = cache(self._know)
        # A value is said without its attribute's name if no other attribute has it.
        pairs = {(k, str(v).lower()) for item in dataset.items for k, v in item.attributes.items()}
        self._owners = Counter(value for _, value in pairs)
        for name in dataset.names if not pairs else ():
            if not self._known(name).ngrams:
                raise SignalryError(
                    f"{dataset.source}: {name!r:.60} has no description, class or attribute, so "
                    "the simulated partner cannot describe it; give every item a description"
                )

    def describe(
        self, boards: Sequence[Board], targets: Tensor, rng: torch.Generator
    ) -> list[Said]:
        draws = numpy_stream(int(integers(rng, 0, 2**62)))
        said = []
        for board, places in zip(boards, as_places(targets), strict=True):
            template = favoured(self._templates, draws.random())
            if self.many_picks:
                phrase = _formula(list(map(self._known, board)), places)
            elif descriptions := self._dataset.descriptions(board[places[0]]):
                phrase = descriptions[int(draws.integers(len(descriptions)))]
                template = template if self._templates is _RESERVED_TEMPLATES else "{}"
            else:
                phrase = self._single_out(board, places[0], draws)
            said.append(Said(template.format(phrase)))
        return said

    def scores(self, boards: Sequence[Board], texts: Sequence[str], rng: torch.Generator) -> Tensor:
        known = [list(map(self._known, board)) for board in boards]
        rows = zip(known, texts, strict=True)
        if self.many_picks:
            fits = torch.tensor([[_holds(text, item) for item in board] for board, text in rows])
            return torch.where(fits, CERTAIN, -CERTAIN)
        shared = torch.tensor(
            [[len(_ngrams(t) & item.ngrams) for item in board] for board, t in rows]
        )
        # Ties go to the item with the fewest words, and then are broken at random.
        sizes = torch.tensor([[len(item.ngrams) for item in board] for board in known])
        return CERTAIN * shared + 1 / (1 + sizes) + uniform(rng, *shared.shape) / 10_000

    def _know(self, name: str) -> _Known:
        item = self._dataset.items[self._dataset.numbers[name]]
        labels = [self._label(*pair) for pair in item.attributes.items() if pair[1] is not False]
        own = [concept for concept, holds in self._dataset.tests.items() if holds(item)]
        labels = list(filter(None, map(_plain, [*own, *labels])))
        descriptions = list(map(_plain, self._dataset.descriptions(name)))
        phrases = [*descriptions, *labels]
        text, ngrams = f" {' | '.join(phrases)} ", set().union(*map(_ngrams, phrases))
        return _Known(labels, " ".join(descriptions).split(), text, ngrams)

    def _label(self, attribute: str, value: object) -> str:
        text = str(value).lower()
        if value is True:
            return attribute
        alone = self._owners[text] == 1 and text not in ("yes", "no", "true", "false")
        is_word = any(map(str.isalpha, text)) and set(words(text)) - _FILLERS - _CONNECTIVES
        return text if attribute == CLASS or (alone and is_word) else f"{attribute} {text}"

    def _single_out(self, board: Board, target: int, draws: np.random.Generator) -> str:
        item = self._dataset.items[self._dataset.numbers[board[target]]]
        labels = list(self._known(item.name).labels)
        if CLASS not in item.attributes:  # a class comes first, and is usually enough
            draws.shuffle(labels)
        rivals, said = [self._known(name) for name in board if name != item.name], []
        for label in labels:
            if len(left := [one for one in rivals if label in one.labels]) < len(rivals):
                rivals = left
                said.append(label)
        return " ".join(said or labels[:1])


def _plain(text: str) -> str:
    """Removes template words and connectives, unless the text has no other words."""
    return " ".join([w for w in words(text) if w not in _FILLERS | _CONNECTIVES] or words(text))


@lru_cache(2**14)
def _ngrams(text: str) -> set[str]:
    """Words and pairs of words. The pairs tell "size 2 count 3" from "size 3 count 2"."""
    parts = _plain(text).split()
    return {*parts, *map(" ".join, pairwise(parts))}


@lru_cache(2**14)
def _clauses(text: str) -> list[list[tuple[str, bool]]]:
    """Parses text as an "or" of "and"s. Each term comes with whether it must be true."""
    clauses = [part.split(" and ") for part in " ".join(words(text)).split(" or ")]
    return [[(_plain(term), "not" not in term.split()) for term in terms] for terms in clauses]


def _holds(text: str, item: _Known) -> bool:
    return any(
        all((f" {term} " in item.text) == wanted for term, wanted in terms)
        for terms in _clauses(text)
    )


def _formula(board: Sequence[_Known], targets: Sequence[int]) -> str:
    """Words of descriptions are tried before labels. If nothing fits, the best single term."""
    wanted = frozenset(targets)
    others = frozenset(range(len(board))) - wanted
    described = _literals([word for item in board for word in item.described], board)
    labelled = _literals([label for item in board for label in item.labels], board)
    for literals, count in product((described, labelled), (1, 2)):
        for word, part, rest in (("or", wanted, others), ("and", others, wanted)):
            # "or" must cover the targets with terms that fit no other item; "and" is its mirror.
            covers = {
                (fits if word == "or" else (wanted | others) - fits): t
                for fits, t in literals.items()
            }
            safe = sorted((c for c in covers if c.isdisjoint(rest)), key=len, reverse=True)
            for chosen in combinations(safe[:_MOST_CANDIDATES], count):
                if frozenset().union(*chosen) == part:
                    return f" {word} ".join(covers[one] for one in chosen)
    literals = labelled | described
    return literals[min(literals, key=lambda fits: len(fits ^ wanted))]


def _literals(terms: Iterable[str], board: Sequence[_Known]) -> dict[frozenset[int], str]:
    """For each set of places that one term picks out, the first such term; plain before negated."""
    places = frozenset(range(len(board)))
    fits = {
        t: frozenset(p for p in places if f" {t} " in board[p].text) for t in dict.fromkeys(terms)
    }
    found: dict[frozenset[int], str] = {}
    for term, own in [*fits.items(), *((f"not {t}", places - own) for t, own in fits.items())]:
        found.setdefault(own, term)
    return found
