"""The difference between two conditions' means, with its t interval and test."""

import warnings
from collections.abc import Hashable, Mapping

import numpy as np

from signalry.records.comparison import Difference

Sample = Mapping[Hashable, float | None]  # values by their seed


def difference(measure: str, a: Sample, b: Sample) -> Difference:
    """Paired over the seeds that both have, if those are two or more; otherwise Welch's test.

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
    from scipy.stats import ttest_ind, ttest_rel  # slow to import

    # SciPy warns if one side is constant, which Welch's test allows.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        test = ttest_rel(first, second) if paired else ttest_ind(first, second, equal_var=False)
    low, high = test.confidence_interval()
    found.interval, found.p = (float(low), float(high)), float(test.pvalue)
    return found
