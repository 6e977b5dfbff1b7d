"""How far utterances for one target reuse each other's words."""

import unicodedata
from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import sqrt

import numpy as np
from rapidfuzz.distance import LCSseq
from scipy.sparse import csr_array

from signalry.metrics.intervals import central_95, cluster_draws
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
        self._vectors = _shared(np.repeat(sizes**-0.5, sizes), word, np.repeat(pair, sizes))
        self._counts = _shared(np.ones(len(pair)), target, pair)

    def mean(self) -> float:
        return float(self._means(np.ones((self._counts.shape[1], 1)))[0])

    def interval(self) -> tuple[float, float]:
        """Resamples pairs. A pair is never compared with its own copy."""
        if len(np.unique(self._counts.indices)) < 3:
            raise UndefinedError("resampling what pairs share needs three of them")
        pairs, means = self._counts.shape[1], []
        for draws in cluster_draws(pairs):
            times = np.stack([np.bincount(draw, minlength=pairs) for draw in draws], axis=1)
            means.append(self._means(times.astype(float)))
        return central_95(np.concatenate(means))

    def _means(self, times: Floats) -> Floats:
        """For each column of `times`, which says how often each pair is counted."""
        sums, counts = (
            np.square(matrix @ times).sum(0) - matrix.power(2).sum(0) @ np.square(times)
            for matrix in (self._vectors, self._counts)
        )
        # Rounding removes what the subtraction leaves of a likeness of exactly 0 or 1.
        means: Floats = np.round(sums[counts > 0] / counts[counts > 0], 10) + 0.0
        return means


def _shared(values: Floats, rows: Labels, pairs: Labels) -> csr_array:
    """Sums with a column for each pair, without the rows that only one pair has."""
    sums = csr_array((values, (rows, pairs)))
    return sums[np.diff(sums.indptr) > 1]


@lru_cache(2**16)
def _bare(word: str) -> str:
    word = unicodedata.normalize("NFC", word.casefold()).replace(
        "\N{RIGHT SINGLE QUOTATION MARK}", "'"
    )
    marks = "".join(mark for mark in set(word) if unicodedata.category(mark).startswith("P"))
    return word.strip(marks) or word
