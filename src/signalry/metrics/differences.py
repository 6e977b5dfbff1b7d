"""The difference between two conditions' means, with its t interval and test."""

from collections.abc import Hashable, Mapping
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from signalry.records.comparison import Difference

Sample = Mapping[Hashable, float | None]  # values by their seed or board


def difference(
    measure: str, a: Sample, b: Sample, over: Literal["seed", "board"] = "seed"
) -> Difference:
    """Paired over the keys that both have, if those are two or more; otherwise Welch's test.

    >>> found = difference("ami", {0: 3.0, 1: 5.0, 2: 4.0}, {0: 2.0, 1: 3.0, 2: 1.0, 3: 9.0})
    >>> found.difference, found.n, round(found.p, 3)
    (2.0, (3, 3), 0.074)
    """
    shared = [key for key in a if key in b]
    paired = len(shared) > 1 or len(shared) == len(a) == len(b) == 1
    sides = [[side[key] for key in (shared if paired else side)] for side in (a, b)]
    found = Difference(measure=measure, over=over, paired=paired, n=(len(sides[0]), len(sides[1])))
    if not all(found.n) or any(None in side for side in sides):
        found.undefined = "a result is missing or undefined"
        return found
    first, second = (np.array(side, float) for side in sides)
    found.a, found.b = float(first.mean()), float(second.mean())
    found.difference = found.a - found.b
    if min(found.n) < 2:
        found.undefined = f"an interval needs two {over}s on each side"
        return found
    samples = [first - second] if paired else [first, second]
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    if (error := float(np.sqrt(variances.sum()))) <= 1e-9 * max(1, abs(found.a) + abs(found.b)):
        found.undefined = f"the difference is the same for every {over}"
        return found
    freedom = error**4 / (variances**2 / [len(sample) - 1 for sample in samples]).sum()
    margin = float(stdtrit(freedom, 0.975)) * error
    found.interval = found.difference - margin, found.difference + margin
    found.p = float(2 * stdtr(freedom, -abs(found.difference) / error))
    return found
