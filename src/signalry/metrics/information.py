"""How much messages and meanings tell of each other, in nats."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.special import entr, gammaln

from signalry.metrics.labels import Labels, UndefinedError, count_pairs, label


def conditional_entropy(messages: Sequence[Hashable], meanings: Sequence[Hashable]) -> float:
    """H(M|C): the plain mean, over meanings, of the entropy of their messages.

    0 when each meaning has one message.

    >>> round(conditional_entropy("xxyyzz", "AAAABB"), 4)
    0.3466
    """
    meaning, _, counts = count_pairs(label(meanings)[0], label(messages)[0])
    totals = np.bincount(meaning, counts)
    return float(entr(counts / totals[meaning]).sum() / len(totals))


def adjusted_mutual_information(
    messages: Sequence[Hashable], meanings: Sequence[Hashable]
) -> float:
    """AMI: (I - E[I]) / (mean(H(M), H(C)) - E[I]), with E over shuffles of one column.

    1 when messages and meanings match one to one, and about 0 when they are unrelated.

    >>> round(adjusted_mutual_information("xxyyzz", "AAAABB"), 4)
    0.6154
    """
    message, meaning = label(messages)[0], label(meanings)[0]
    joint = count_pairs(message, meaning)[2]
    margins = np.bincount(message), np.bincount(meaning)
    mean_entropy = (_entropy(margins[0]) + _entropy(margins[1])) / 2
    expected = _expected_mutual_information(*margins)
    if np.isclose(mean_entropy, expected, rtol=1e-9):
        raise UndefinedError("every shuffle of the messages matches the meanings perfectly")
    return (2 * mean_entropy - _entropy(joint) - expected) / (mean_entropy - expected)


def _entropy(counts: Labels) -> float:
    return float(entr(counts / counts.sum()).sum())


def _expected_mutual_information(first: Labels, second: Labels) -> float:
    """Under the hypergeometric model. Equal counts contribute equally, so each is done once."""
    total = int(first.sum())
    log_factorial = gammaln(np.arange(total + 1) + 1)
    sizes, repeats = np.unique(second, return_counts=True)
    expected = 0.0
    for a, times in zip(*np.unique(first, return_counts=True), strict=True):
        lowest = np.maximum(1, a + sizes - total)
        spans = np.minimum(a, sizes) - lowest + 1
        b = np.repeat(sizes, spans)
        both = np.arange(len(b)) - np.repeat(spans.cumsum() - spans - lowest, spans)
        above = log_factorial[[a, total - a]].sum() + log_factorial[b] + log_factorial[total - b]
        below = log_factorial[np.stack([both, a - both, b - both, total - a - b + both])].sum(0)
        chance = np.exp(above - below - log_factorial[total])
        information = both / total * np.log(total * both / (a * b))
        expected += times * (np.repeat(repeats, spans) * chance) @ information
    return float(expected)
