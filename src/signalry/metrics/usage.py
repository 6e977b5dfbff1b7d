"""How long messages are, and which symbols they use."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import scipy

from signalry.metrics.labels import Column, Floats, Labels, UndefinedError, code, sequences


def message_length(messages: Column, *, eos: Hashable | None = None) -> float:
    """The mean number of symbols in a message, without its end mark.

    >>> message_length([[4, 0, 7], [4, 5, 0]], eos=0)
    1.5
    """
    labels, distinct = code(messages, eos)
    if not len(labels):
        raise UndefinedError("there are no rows")
    return float(np.array(list(map(len, sequences(distinct))))[labels].mean())


def vocabulary_use(messages: Column, *, eos: Hashable | None = None) -> dict[Any, int]:
    """How often each symbol occurs, the commonest first. Its length is the vocabulary in use.

    >>> vocabulary_use([[4, 0, 7], [4, 5, 0]], eos=0)
    {4: 2, 5: 1}
    """
    labels, distinct = code(messages, eos)
    counts: Counter[Any] = Counter()
    for message, times in zip(sequences(distinct), np.bincount(labels).tolist(), strict=True):
        for symbol in message:
            counts[symbol] += times
    return dict(counts.most_common())


class Ranked(NamedTuple):
    """For Zipf's law of abbreviation: an entry for each meaning, the commonest first."""

    counts: Labels
    lengths: Floats
    told_apart: float = 1.0  # distinct messages for each meaning, counting only its commonest

    @property
    def mean_length(self) -> float:
        return float(np.average(self.lengths, weights=self.counts))

    @property
    def saving(self) -> float:
        """How much longer the mean message would be if meanings swapped messages at random.

        >>> by_rank([[1], [1], [1], [2, 2, 2]], "aaab").saving
        0.5
        """
        return float(self.lengths.mean()) - self.mean_length

    @property
    def correlation(self) -> float:
        """Spearman's rho between a meaning's rank and its length. The law makes it positive."""
        if not (np.ptp(self.counts) and np.ptp(self.lengths)):
            raise UndefinedError("all messages are equally long, or all meanings equally common")
        return float(scipy.stats.spearmanr(-self.counts, self.lengths).statistic)

    def optimal(self, vocabulary: int) -> "Ranked":
        """The shortest code in which each meaning has its own message. One of them is empty.

        >>> by_rank([[1]] * 8, "abcdefgh").optimal(2).lengths.tolist()
        [0.0, 1.0, 1.0, 2.0, 2.0, 2.0, 2.0, 3.0]
        """
        within = [1]  # how many messages have at most 0, 1, 2... symbols
        while within[-1] < len(self.counts):
            within.append(within[-1] * vocabulary + 1)
        lengths = np.searchsorted(within, np.arange(len(self.counts)), side="right")
        return Ranked(self.counts, lengths.astype(float))


def by_rank(messages: Column, meanings: Column) -> Ranked:
    """How often each meaning occurs, and the mean length of its messages.

    >>> by_rank([[1], [1], [2], [1], [3], [3]], "aaabcd").told_apart
    0.5
    """
    said, meant = code(messages), code(meanings).labels
    if not len(meant):
        raise UndefinedError("there are no rows")
    counts = np.bincount(meant)
    lengths = np.array(list(map(len, sequences(said.distinct))))[said.labels]
    order = np.argsort(-counts, kind="stable")
    pairs = Counter(zip(meant.tolist(), said.labels.tolist(), strict=True))
    commonest = dict(pair for pair, _ in reversed(pairs.most_common()))
    told_apart = len(set(commonest.values())) / len(counts)
    return Ranked(counts[order], (np.bincount(meant, lengths) / counts)[order], told_apart)
