"""A simulated partner for any world, who knows its descriptions, classes and attributes."""

import re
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
from signalry.agents.partners.scripted import skewed_choice
from signalry.core import SignalryError, warn
from signalry.core.random import integers, numpy_stream, uniform
from signalry.games.boards import as_places
from signalry.games.player import Said
from signalry.metrics.wording import words
from signalry.worlds.dataset import Dataset
from signalry.worlds.item import CLASS

_TEMPLATES = ("{}", "the {}", "pick the {}")
_RESERVED_TEMPLATES = ("find {} please", "mine is {}")
_FILLERS = frozenset(words(" ".join([*_TEMPLATES, *_RESERVED_TEMPLATES])))
# Inside a label or a description these are respelt, so that a formula can be read back.
_CONNECTIVES = {"and": "with", "or": "slash", "not": "non"}
# Signs that tell values apart, and that splitting into words would drop.
_SIGNS = {
    r"(?<!\w)-(?=\.?\d)|(?<=\w)-(?![\w-])": " minus ",
    r"\+": " plus ",
    r"(?<=\w)#": " sharp ",
}
_LONGEST_LABEL = 12  # words that are looked up together
_MOST_CANDIDATES = 40  # terms that are tried in combination


class _Known(NamedTuple):
    labels: list[str]  # its class, its attributes, and the user's concepts that it fits
    described: list[str]  # the words of its descriptions
    text: str  # its descriptions, in which a term is found as " term "
    ngrams: set[str]  # of its descriptions and labels; and each whole label, after "="

    def has(self, term: str) -> bool:
        return term in self.labels or f" {term} " in self.text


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
        self._labels = {pair: _plain(self._label(*pair)) for pair in sorted(pairs)}
        self._vocabulary = {*self._labels.values(), *map(_plain, dataset.tests)}
        for label, count in Counter(self._labels.values()).most_common(1):
            if count > 1:
                same = [f"{k} = {v!r}" for (k, v), own in self._labels.items() if own == label]
                warn(f"the simulated partner says {label!r} for {' and '.join(same)}; rename one")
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
            template = skewed_choice(self._templates, draws.random())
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
            fits = [[self._holds(text, item) for item in board] for board, text in rows]
            return torch.where(torch.tensor(fits), CERTAIN, -CERTAIN)
        heard = [(board, _ngrams(text) | self._labels_in(text)) for board, text in rows]
        shared = torch.tensor(
            [[len(terms & item.ngrams) for item in board] for board, terms in heard]
        )
        # Ties go to the item with the fewest words, and then are broken at random.
        sizes = torch.tensor([[len(item.ngrams) for item in board] for board in known])
        return CERTAIN * shared + 1 / (1 + sizes) + uniform(rng, *shared.shape) / 10_000

    def _know(self, name: str) -> _Known:
        item = self._dataset.items[self._dataset.numbers[name]]
        labels = [_plain(concept) for concept, holds in self._dataset.tests.items() if holds(item)]
        labels += [self._labels[key, str(value).lower()] for key, value in item.attributes.items()]
        descriptions = list(map(_plain, self._dataset.descriptions(name)))
        ngrams = {f"={label}" for label in labels}.union(*map(_ngrams, descriptions + labels))
        return _Known(
            labels, " ".join(descriptions).split(), f" {' | '.join(descriptions)} ", ngrams
        )

    def _label(self, attribute: str, value: str) -> str:
        if value == "true":
            return attribute
        alone = self._owners[value] == 1 and value not in ("yes", "no", "false")
        is_word = any(map(str.isalpha, value)) and set(words(value)) - _FILLERS - {*_CONNECTIVES}
        return value if attribute == CLASS or (alone and is_word) else f"{attribute} {value}"

    def _labels_in(self, text: str) -> set[str]:
        """Whole labels, longest first, so that "light blue" is not heard as "blue"."""
        parts, found = _plain(text).split(), set()
        while parts:
            sizes = range(min(len(parts), _LONGEST_LABEL), 0, -1)
            size = next((n for n in sizes if " ".join(parts[:n]) in self._vocabulary), 1)
            found.add("=" + " ".join(parts[:size]))
            parts = parts[size:]
        return found

    def _holds(self, text: str, item: _Known) -> bool:
        return any(
            all(item.has(term) == wanted for term, wanted in terms) for terms in _clauses(text)
        )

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


@lru_cache(2**14)
def _plain(text: str) -> str:
    """Spells out signs and connectives, and removes template words unless there are no others."""
    for sign, word in _SIGNS.items():
        text = re.sub(sign, word, text)
    spelt = [_CONNECTIVES.get(word, word) for word in words(text)]
    return " ".join([word for word in spelt if word not in _FILLERS] or spelt)


@lru_cache(2**14)
def _ngrams(text: str) -> set[str]:
    """Words and pairs of words. The pairs tell "size 2 count 3" from "size 3 count 2"."""
    parts = _plain(text).split()
    return {*parts, *map(" ".join, pairwise(parts))}


@lru_cache(2**14)
def _clauses(text: str) -> list[list[tuple[str, bool]]]:
    """Parses text as an "or" of "and"s. Each term comes with whether it must be true."""
    clauses = [part.split(" and ") for part in " ".join(words(text)).split(" or ")]
    return [
        [(_plain(re.sub(r"\bnot ", "", term)), "not" not in term.split()) for term in terms]
        for terms in clauses
    ]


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
    fits = {t: frozenset(p for p in places if board[p].has(t)) for t in dict.fromkeys(terms)}
    found: dict[frozenset[int], str] = {}
    for term, own in [*fits.items(), *((f"not {t}", places - own) for t, own in fits.items())]:
        found.setdefault(own, term)
    return found
