"""95% intervals: Wilson's over trials, the jackknife's over groups, and Student's over seeds.

A group is a player or a pair, whose trials are not independent. It is given as its sum and its
number of trials.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import partial
from math import fsum, sqrt

import numpy as np
import scipy

from signalry.metrics.labels import Floats, UndefinedError
from signalry.records.figures import Difference

FEWEST_GROUPS = 3
Interval = tuple[float, float]
Groups = Sequence[tuple[float, int]]

Sample = Mapping[Hashable, float | None]  # values by their seed


def grouped(values: Iterable[tuple[Hashable, float]]) -> list[tuple[float, int]]:
    """Each group's sum and count. A value whose group is None is a group of its own.

    >>> grouped([("a", 1), (None, 5), ("a", 2), (None, 7)])
    [(3.0, 2), (5.0, 1), (7.0, 1)]
    """
    groups = defaultdict(list)
    for group, value in values:
        groups[object() if group is None else group].append(value)
    return [(fsum(own), len(own)) for own in groups.values()]


def share_interval(groups: Groups) -> Interval:
    """Of a share from 0 to 1. It is Wilson's if each group is one success or failure.

    >>> np.round(share_interval([(1, 1)] * 19 + [(0, 1)]), 3).tolist()
    [0.764, 0.991]
    >>> np.round(share_interval([(18, 20), (15, 20), (24, 40)]), 3).tolist()
    [0.218, 0.957]
    """
    share, without = _means(groups)
    trials = sum(count for _, count in groups)
    if set(groups) <= {(0, 1), (1, 1)}:
        return _wilson(share, trials, float(scipy.special.ndtri(0.975)))
    if _error(without):
        return jackknife_interval(share, without, is_share=True)
    # Groups that are all alike are taken as trials, at the level that their number calls for.
    return _wilson(share, trials, _t(len(groups)))


def mean_interval(groups: Groups) -> Interval:
    """Of a mean that cannot be negative, such as a length.

    >>> np.round(mean_interval([(30, 10), (40, 10), (50, 10)]), 2).tolist()
    [2.15, 7.44]
    """
    return jackknife_interval(*_means(groups), is_share=False)


def distinct_interval(groups: Sequence[Collection[str]]) -> Interval:
    """Of the number of distinct words that as many groups hold on average.

    >>> np.round(distinct_interval([{"a", "b"}] * 99), 1).tolist()
    [0.0, 4.0]
    """
    _check(len(groups))
    using = Counter(word for group in groups for word in set(group))
    lost = np.array([sum(using[word] == 1 for word in set(group)) for group in groups], float)
    # One word more, since a sample with no rare word does not show that there is none.
    margin = _t(len(groups)) * float(np.hypot(_error(lost), 1))
    return max(0.0, len(using) - margin), len(using) + margin


def jackknife_interval(value: float, without: Floats, *, is_share: bool) -> Interval:
    """Student's t interval, from the figure's values `without` each group in turn.

    It is symmetric in a share's log-odds, and otherwise in the logarithm, so that it stays in
    range and reaches further on the side where the skew is.
    """
    _check(len(without))
    if not (error := _error(without)):
        return value, value
    reach = _t(len(without)) * error / value * np.array([-1, 1])
    if is_share:
        low, high = scipy.special.expit(scipy.special.logit(value) + reach / (1 - value))
    else:
        low, high = value * np.exp(reach)
    return float(low), float(high)


def _means(groups: Groups) -> tuple[float, Floats]:
    """The mean over all trials, and the means without each group."""
    _check(len(groups))
    sums, counts = np.array(groups, float).T
    total, trials = fsum(sums), counts.sum()
    return float(total / trials), np.sort((total - sums) / (trials - counts))


def _check(groups: int) -> None:
    if groups < FEWEST_GROUPS:
        raise UndefinedError(f"an interval needs {FEWEST_GROUPS} players or pairs")


def _error(without: Floats) -> float:
    """The jackknife's standard error, or 0 where it is only rounding."""
    error = float(np.sqrt((len(without) - 1) * without.var()))
    return error if error > 1e-9 else 0.0


def _t(groups: int) -> float:
    return float(scipy.special.stdtrit(groups - 1, 0.975))


def _wilson(share: float, trials: int, z: float) -> Interval:
    # Not scipy.stats, whose import would add a tenth to the time of a short study.
    middle = share * trials + z**2 / 2
    reach = z * sqrt(trials * share * (1 - share) + z**2 / 4)
    low, high = (middle - reach) / (trials + z**2), (middle + reach) / (trials + z**2)
    return 0.0 if share == 0 else low, 1.0 if share == 1 else high


def difference(measure: str, a: Sample, b: Sample) -> Difference:
    """Of two means, with a t test: paired if they share two seeds or more, or else Welch's.

    >>> found = difference("ami", {0: 3.0, 1: 5.0, 2: 4.0}, {0: 2.0, 1: 3.0, 2: 1.0, 3: 9.0})
    >>> found.difference, found.n, round(found.p, 3)
    (2.0, (3, 3), 0.074)
    """
    shared = [key for key in a if key in b]
    paired = len(shared) > 1 or len(shared) == len(a) == len(b) == 1
    sides = [[side[key] for key in (shared if paired else side)] for side in (a, b)]
    found = Difference(measure=measure, paired=paired, n=(len(sides[0]), len(sides[1])))
    if not all(found.n) or any(None in side for side in sides):
        found.undefined = "a result is missing or undefined"
        return found
    first, second = (np.array(side, float) for side in sides)
    found.a, found.b = float(first.mean()), float(second.mean())
    found.difference = found.a - found.b
    if min(found.n) < 2:
        found.undefined = "an interval and a test need two seeds on each side"
        return found
    samples = [first - second] if paired else [first, second]
    if max(map(np.ptp, samples)) <= 1e-9 * max(1, abs(found.a) + abs(found.b)):
        found.undefined = "the difference is the same for every seed"
        return found
    # SciPy warns if one side is constant, which Welch's test allows.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        welch = partial(scipy.stats.ttest_ind, equal_var=False)
        test = (scipy.stats.ttest_rel if paired else welch)(first, second)
    low, high = test.confidence_interval()
    found.interval, found.p = (float(low), float(high)), float(test.pvalue)
    return found
