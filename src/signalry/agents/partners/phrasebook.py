"""Puts labels into a world's varied English, and takes them out of it again."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from signalry.metrics.wording import words
from signalry.worlds.phrasing import Phrasing

Term = tuple[str, bool]  # a label, and whether it must be true
Clauses = list[list[Term]]  # an "or" of "and"s

_MOST_HEARD = 2  # labels; or else listing everything would cost a speaker nothing
_NEGATIONS = ("not", "non", "neither", "nor")
_ABOUT_SETS = ("{}", "they are {}", "whatever is {}", "pick all that are {}")
_RESERVED_ABOUT_SETS = ("find what looks {}", "mine are {} today")


def skewed_choice(options: Sequence[str], draws: np.random.Generator) -> str:
    """Earlier options are likelier."""
    return options[int(len(options) * draws.random() ** 2)]


class Phrasebook:
    """It knows every name of every label, so any other word that it hears is only filler."""

    def __init__(self, phrasing: Phrasing, *, reserved: bool) -> None:
        self._synonyms = phrasing.synonyms
        self._labels = {word: label for label, own in phrasing.synonyms.items() for word in own}
        self._about_items = phrasing.reserved_phrases if reserved else phrasing.phrases
        self._about_sets = _RESERVED_ABOUT_SETS if reserved else _ABOUT_SETS

    def about_item(
        self, board: Sequence[Mapping[str, object]], target: int, draws: np.random.Generator
    ) -> str:
        """A phrase may leave an attribute out only if the others single the target out."""
        own = board[target]

        def is_enough(phrase: str) -> bool:
            named = [key for key in own if f"{{{key}}}" in phrase]
            fitting = (all(item[key] == own[key] for key in named) for item in board)
            return len(named) == len(own) or sum(fitting) == 1

        phrase = skewed_choice(list(filter(is_enough, self._about_items)), draws)
        names = {key: skewed_choice(self._synonyms[str(own[key])], draws) for key in own}
        return re.sub(r"\ba (?=[aeiou])", "an ", phrase.format_map(names))

    def about_set(self, formula: str, draws: np.random.Generator) -> str:
        clauses = self.clauses(formula)
        terms = [term for clause in clauses for term in clause]
        draws.shuffle(terms)
        names = [skewed_choice(self._synonyms[label], draws) for label, _ in terms]
        said = [
            name if wanted else f"{skewed_choice(('not', 'non'), draws)} {name}"
            for (_, wanted), name in zip(terms, names, strict=True)
        ]
        if len(terms) == 1:
            phrases = said
        elif len(clauses) > 1:
            phrases = ["{} or {}".format(*said), "either {} or {}".format(*said)]
        else:
            by_negations = (
                "both {} and {}".format(*said),
                "{} but {}".format(*said),
                "neither {} nor {}".format(*names),
            )
            phrases = ["{} and {}".format(*said), by_negations[sum(not w for _, w in terms)]]
        return skewed_choice(self._about_sets, draws).format(skewed_choice(phrases, draws))

    def labels(self, text: str) -> list[str]:
        """The first different labels that a text names."""
        named = (self._labels[word] for word in words(text) if word in self._labels)
        return list(dict.fromkeys(named))[:_MOST_HEARD]

    def clauses(self, text: str) -> Clauses:
        """The formula of the first labels that a text names. With none, it fits nothing."""
        terms, negated, either = [], False, False
        for word in words(text):
            if word in self._labels:
                terms.append((self._labels[word], not negated))
                negated = False
                if len(terms) == _MOST_HEARD:
                    break
            negated |= word in _NEGATIONS
            either |= word == "or"
        return [[term] for term in terms] if either or not terms else [terms]
