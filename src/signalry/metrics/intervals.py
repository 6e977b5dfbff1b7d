"""How far a measured accuracy may be from the true one."""

from collections.abc import Sequence

import numpy as np

from signalry.metrics.labels import UndefinedError

RESAMPLES = 10_000


def accuracy_interval(successes: Sequence[bool], *, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the share of successes, resampling trials.

    >>> accuracy_interval([True, False] * 50)
    (0.4, 0.6)
    """
    if not (trials := len(successes)):
        raise UndefinedError("there are no trials")
    # The number of successes in a resample is exactly binomial, so no trial need be drawn.
    share = np.count_nonzero(successes) / trials
    resampled = np.random.default_rng(seed).binomial(trials, share, RESAMPLES) / trials
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)
