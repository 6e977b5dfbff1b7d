"""How far utterances for one target reuse each other's words."""

import unicodedata
from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import sqrt

import numpy as np
from rapidfuzz.distance import LCSseq
from scipy.sparse import csr_array

from signalry.metrics.intervals import Interval, jackknife_interval
from signalry.metrics.labels import Floats, Labels, UndefinedError, label

Words = Sequence[str]


def spaced_words(text: str) -> list[str]:
    """What white space separates, without case or the punctuation at either end.

    >>> spaced_words("The  (left-hand) DOG's ear ?")
    ['the', 'left-hand', "dog's", 'ear', '?']
    """
    return list(map(_bare, text.split()))


def novelty(previous: Words, current: Words) -> float:
    """Words inserted or substituted, over the previous length. Deletions are free.

    >>> novelty(["a", "big", "dog", "sitting"], ["big", "cat"])
    0.25
    """
    return (len(current) - LCSseq.similarity(previous, current)) / len(previous)


def likeness(first: Words, second: Words) -> float:
    """The cosine between two sets of words: 0 if none is shared, and 1 if all are.

    >>> likeness(["a", "big", "dog", "sitting"], ["dog"])
    0.5
    """
    one, other = set(first), set(second)
    return len(one & other) / sqrt(len(one) * len(other))


class LikenessBetween:
    """The mean `likeness` of every two utterances that different pairs made for one target.

    The sum of all products of unit vectors is the square of their sum, so no two utterances are
    ever compared, and the cost grows only with the number of words.

    >>> LikenessBetween([["dog"], ["dog"], ["cat"]], targets="AAA", pairs=[1, 2, 2]).mean()
    0.5
    """

    def __init__(
        self, utterances: Sequence[Words], targets: Sequence[Hashable], pairs: Sequence[Hashable]
    ) -> None:
        if len(set(zip(targets, pairs, strict=True))) == len(set(targets)):
            raise UndefinedError("no two pairs described the same target")
        pair, target = label(pairs)[0], label(targets)[0]
        sets = [sorted(set(words)) for words in utterances]
        sizes = np.array(list(map(len, sets)))
        word = label((t, w) for t, own in zip(target.tolist(), sets, strict=True) for w in own)[0]
        vectors = _shared(
            np.repeat(sizes**-0.5, sizes), word, np.repeat(pair, sizes), max(pair) + 1
        )
        counts = _shared(np.ones(len(pair)), target, pair, max(pair) + 1)
        # For each pair that shares a target: its likenesses to the others' utterances.
        self._sums, self._counts = vectors[counts > 0], counts[counts > 0]

    def mean(self) -> float:
        # Rounding removes what the subtraction leaves of a likeness of exactly 0 or 1.
        return round(float(self._sums.sum() / self._counts.sum()), 10) + 0.0

    def interval(self) -> Interval:
        """Leaves out each pair in turn. Every couple of utterances is in two pairs' sums."""
        sums, counts = (own.sum() - 2 * own for own in (self._sums, self._counts))
        if not counts.all():
            raise UndefinedError("an interval needs 3 pairs that share targets with each other")
        return jackknife_interval(self.mean(), sums / counts, is_share=True)


def _shared(values: Floats, rows: Labels, pairs: Labels, count: int) -> Floats:
    """For each of `count` pairs, the products of its values with other pairs' in the same row."""
    sums = csr_array((values, (rows, pairs)), shape=(max(rows) + 1, count))
    products: Floats = sums.T @ sums.sum(1) - sums.power(2).sum(0)
    return products


@lru_cache(2**16)
def _bare(word: str) -> str:
    word = unicodedata.normalize("NFC", word.casefold()).replace(
        "\N{RIGHT SINGLE QUOTATION MARK}", "'"
    )
    marks = "".join(mark for mark in set(word) if unicodedata.category(mark).startswith("P"))
    return word.strip(marks) or word
