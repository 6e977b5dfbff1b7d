"""Intervals for trials that are not independent, since each player plays many."""

from collections.abc import Sequence

import numpy as np

from signalry.metrics.labels import UndefinedError

_RESAMPLES = 2000
_AT_ONCE = 100


def clustered_interval(
    players: Sequence[tuple[float, int]], *, seed: int = 0
) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the share of successes, resampling players.

    Each player is a pair of successes, which may be partial, and trials.

    >>> clustered_interval([(50, 50), (0, 50)])
    (0.0, 1.0)
    >>> clustered_interval([(25, 50), (25, 50)])
    (0.5, 0.5)
    """
    if len(players) < 2:
        raise UndefinedError("resampling players needs two of them")
    rng, (successes, trials) = np.random.default_rng(seed), np.array(players).T
    draws = (
        rng.integers(len(players), size=(_AT_ONCE, len(players)))
        for _ in range(_RESAMPLES // _AT_ONCE)
    )
    shares = [successes[drawn].sum(1) / trials[drawn].sum(1) for drawn in draws]
    low, high = np.quantile(shares, [0.025, 0.975])
    return float(low), float(high)
