"""Entropy and mutual information of messages and meanings, and of their parts."""

from collections.abc import Hashable
from math import log, prod
from statistics import fmean
from typing import Any

import numpy as np
import scipy

from signalry.metrics.labels import (
    Coded,
    Column,
    Floats,
    Labels,
    UndefinedError,
    attributes,
    choose,
    code,
    count_pairs,
    dot,
    sequences,
    tokens,
)

UNITS = {"nats": 1.0, "bits": log(2)}
WEIGHTINGS = {"meaning": False, "row": True}  # whether a common meaning counts for more
NORMALIZERS: dict[str, Any] = {
    "arithmetic": fmean,
    "max": max,
    "min": min,
    "geometric": lambda both: prod(both) ** 0.5,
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
    each = np.bincount(meaning, _entropy_terms(counts / totals[meaning]))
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


def _entropy_terms(shares: Floats) -> Floats:
    """-p log p for each share, which is 0 for a share of 0."""
    return np.asarray(0.0 - shares * np.log(np.where(shares > 0, shares, 1)))


def _information(first: Labels, second: Labels) -> float:
    joint = _entropy(count_pairs(first, second)[2])
    return max(0.0, _entropy(np.bincount(first)) + _entropy(np.bincount(second)) - joint)


def _entropy(counts: Labels) -> float:
    return float(_entropy_terms(counts / counts.sum()).sum())


def _expected_mutual_information(first: Labels, second: Labels) -> float:
    """Under the hypergeometric model. Equal counts contribute equally, so each is done once."""
    total = int(first.sum())
    log_factorial = scipy.special.gammaln(np.arange(total + 1) + 1)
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


def posdis(messages: Column, meanings: Column, *, eos: Hashable | None = None) -> float:
    """Positional disentanglement: the mean, over positions, of (I1 - I2) / H.

    H is the entropy of the symbol at a position, and I1 and I2 are its two highest mutual
    informations with an attribute. Constant positions are left out. Past a message's end, a
    position holds a blank, which counts as one more symbol.

    It is from 0 to 1, where each position encodes one attribute (Chaabouni et al. 2020). It has
    no unit, and each meaning should be a row of two or more categorical attributes.

    >>> posdis([[1, 1], [1, 2], [2, 1], [2, 2]], [[0, 0], [0, 1], [1, 0], [1, 1]])
    1.0
    """
    return _mean_gap(code(messages, eos), code(meanings), by_position=True)


def bosdis(messages: Column, meanings: Column, *, eos: Hashable | None = None) -> float:
    """Bag-of-symbols disentanglement: `posdis` over each symbol's count, in place of positions.

    It is from 0 to 1, where each symbol encodes one attribute, wherever it stands. It has no unit.

    >>> bosdis([[1, 3], [4, 1], [3, 2], [2, 4]], [[0, 0], [0, 1], [1, 0], [1, 1]])
    1.0
    """
    return _mean_gap(code(messages, eos), code(meanings), by_position=False)


def _mean_gap(said: Coded, meant: Coded, *, by_position: bool) -> float:
    """Over parts, which are positions or symbols. A part is blank in the rows that lack it.

    Blanks are counted by subtraction, so a large vocabulary costs no more than its tokens.
    """
    message, meaning, times = count_pairs(said.labels, meant.labels)
    table = attributes(meant.distinct)
    if table.shape[1] < 2:
        raise UndefinedError(f"it needs two attributes, and the meanings have {table.shape[1]}")
    row, part, (value, symbols) = tokens(sequences(Coded(message, said.distinct).rows()))
    if not symbols:
        raise UndefinedError("every message is empty")
    if not by_position:
        row, part, value = count_pairs(row, value)
    total, weight = times.sum(), times[row]
    states, state = np.unique(part * (value.max() + 1) + value, return_inverse=True)
    part_of_state = states // (value.max() + 1)

    def entropies(attribute: Labels) -> tuple[Floats, float]:
        """Of each part together with the attribute, and of the attribute alone."""
        margin = np.bincount(attribute, times)
        alone = _entropy_terms(margin / total)
        owner, level, counts = _sum_pairs(state, attribute[row], weight)
        filled = np.bincount(part_of_state[owner], _entropy_terms(counts / total))
        owner, level, counts = _sum_pairs(part_of_state[owner], level, counts)
        blank = np.bincount(owner, _entropy_terms((margin[level] - counts) / total) - alone[level])
        return filled + blank + alone.sum(), float(alone.sum())

    own = entropies(np.zeros_like(meaning))[0]
    varies = own > 0
    if not varies.any():
        what = "position" if by_position else "symbol's count"
        raise UndefinedError(f"every {what} is the same in all messages")
    joints = (entropies(column[meaning]) for column in table.T)
    second, first = np.sort([own + alone - joint for joint, alone in joints], axis=0)[-2:]
    return round(float(np.mean((first - second)[varies] / own[varies])), 12)


def _sum_pairs(
    first: Labels, second: Labels, weights: Labels | Floats
) -> tuple[Labels, Labels, Floats]:
    base = second.max() + 1
    keys = first * base + second
    if keys.max() < 4 * len(keys):  # few enough to count without sorting
        sums = np.bincount(keys, weights)
        pairs = np.flatnonzero(sums)
        return pairs // base, pairs % base, sums[pairs].astype(float)
    pairs, index = np.unique(keys, return_inverse=True)
    return pairs // base, pairs % base, np.bincount(index, weights).astype(float)
