"""Entropy and mutual information of messages and meanings."""

from collections.abc import Hashable
from math import log
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np

from signalry.metrics.labels import (
    Column,
    Floats,
    Labels,
    UndefinedError,
    choose,
    code,
    count_pairs,
    dot,
)

UNITS = {"nats": 1.0, "bits": log(2)}
WEIGHTINGS = {"meaning": False, "row": True}  # whether a common meaning counts for more
NORMALIZERS: dict[str, Any] = {
    "arithmetic": fmean,
    "max": max,
    "min": min,
    "geometric": lambda both: geometric_mean(both) if all(both) else 0.0,
}


def entropy(rows: Column, *, eos: Hashable | None = None, unit: str = "nats") -> float:
    """H = -sum p log p, over the distinct rows of messages or of meanings.

    It is from 0, for equal rows, to the logarithm of the number of rows.

    >>> entropy([[1, 3], [1, 4], [2, 3], [2, 4]], unit="bits")
    2.0
    """
    size = choose("unit", unit, UNITS)
    labels = code(rows, eos).labels
    if not len(labels):
        raise UndefinedError("there are no rows")
    return _entropy(np.bincount(labels)) / size


def conditional_entropy(
    messages: Column,
    meanings: Column,
    *,
    eos: Hashable | None = None,
    unit: str = "nats",
    weighting: str = "meaning",
) -> float:
    """H(M|C): the mean, over meanings, of the entropy of their messages.

    weighting : "meaning" counts each meaning once, as Mu & Goodman's code does; "row" counts
        it once for each of its rows, as the textbook does

    It is 0 when each meaning has one message, and more as its messages vary.

    >>> round(conditional_entropy("xxyyzz", "AAAABB"), 4)  # (log 2 + 0) / 2
    0.3466
    >>> round(conditional_entropy("xxyyzz", "AAAABB", weighting="row"), 4)
    0.4621
    """
    size, by_row = choose("unit", unit, UNITS), choose("weighting", weighting, WEIGHTINGS)
    meaning, _, counts = count_pairs(code(meanings).labels, code(messages, eos).labels)
    totals = np.bincount(meaning, counts)
    each = np.bincount(meaning, entropy_terms(counts / totals[meaning]))
    return float(each @ totals / totals.sum() if by_row else each.mean()) / size


def mutual_information(
    messages: Column, meanings: Column, *, eos: Hashable | None = None, unit: str = "nats"
) -> float:
    """I(M; C) = H(M) + H(C) - H(M, C).

    It is from 0 to the smaller of H(M) and H(C). A new message in every row reaches H(C) by
    chance; `adjusted_mutual_information` corrects for that.

    >>> round(mutual_information("wxyz", "AABB"), 4)  # log 2
    0.6931
    """
    size = choose("unit", unit, UNITS)
    return _information(code(messages, eos).labels, code(meanings).labels) / size


def adjusted_mutual_information(
    messages: Column,
    meanings: Column,
    *,
    eos: Hashable | None = None,
    normalizer: str = "arithmetic",
) -> float:
    """AMI = (I - E[I]) / (mean(H(M), H(C)) - E[I]), with E over shuffles of one column.

    normalizer : which mean of the two entropies: "arithmetic", "max", "min" or "geometric"

    It is 1 when messages and meanings match one to one, and about 0 when they are unrelated.
    It has no unit.

    >>> round(adjusted_mutual_information("xxyyzz", "AAAABB"), 4)
    0.6154
    >>> round(adjusted_mutual_information("xxyyzz", "AAAABB", normalizer="max"), 4)
    0.4444
    """
    mean = choose("normalizer", normalizer, NORMALIZERS)
    message, meaning = code(messages, eos).labels, code(meanings).labels
    information = _information(message, meaning)
    margins = np.bincount(message), np.bincount(meaning)
    best = float(mean([_entropy(counts) for counts in margins]))
    expected = _expected_mutual_information(*margins)
    if np.isclose(best, expected, rtol=1e-8):
        if all(len(counts) == len(message) for counts in margins):
            raise UndefinedError(
                "no message and no meaning repeats, so any shuffle of the messages matches as "
                "well; collect several messages for each meaning. scikit-learn gives 1 here"
            )
        raise UndefinedError("every shuffle of the messages matches the meanings equally well")
    return (information - expected) / (best - expected)


def entropy_terms(shares: Floats) -> Floats:
    """-p log p for each share, which is 0 for a share of 0."""
    return np.asarray(0.0 - shares * np.log(np.where(shares > 0, shares, 1)))


def _information(first: Labels, second: Labels) -> float:
    joint = _entropy(count_pairs(first, second)[2])
    return max(0.0, _entropy(np.bincount(first)) + _entropy(np.bincount(second)) - joint)


def _entropy(counts: Labels) -> float:
    return float(entropy_terms(counts / counts.sum()).sum())


def _expected_mutual_information(first: Labels, second: Labels) -> float:
    """Under the hypergeometric model. Equal counts contribute equally, so each is done once."""
    from scipy.special import gammaln  # slow to import

    total = int(first.sum())
    log_factorial = gammaln(np.arange(total + 1) + 1)
    sizes, repeats = np.unique(second, return_counts=True)
    expected = 0.0
    for a, times in zip(*np.unique(first, return_counts=True), strict=True):
        # By Bernstein's inequality, overlaps beyond this reach have a chance under 1e-21.
        mean = a * sizes // total
        reach = (10 * np.sqrt(mean + 1)).astype(np.int64) + 40
        lowest = np.maximum(np.maximum(1, a + sizes - total), mean - reach)
        spans = np.minimum(np.minimum(a, sizes), mean + reach) - lowest + 1
        b = np.repeat(sizes, spans)
        both = np.arange(len(b)) - np.repeat(spans.cumsum() - spans - lowest, spans)
        above = log_factorial[[a, total - a]].sum() + log_factorial[b] + log_factorial[total - b]
        below = log_factorial[np.stack([both, a - both, b - both, total - a - b + both])].sum(0)
        chance = np.exp(above - below - log_factorial[total])
        information = both / total * np.log(total * both / (a * b))
        expected += times * dot(np.repeat(repeats, spans) * chance, information)
    return float(expected)
