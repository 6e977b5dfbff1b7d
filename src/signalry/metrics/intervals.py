"""Confidence intervals: bootstraps, and Wilson's where a share of 0 or 1 has no spread."""

from collections.abc import Collection, Iterator, Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from signalry.metrics.labels import Labels, UndefinedError, label

RESAMPLES = 10_000
_PLAYER_RESAMPLES, _AT_ONCE = 2000, 100
_SLOW_RESAMPLES = 500  # where rows must really be drawn
_Z = NormalDist().inv_cdf(0.975)


def accuracy_interval(successes: Sequence[bool], *, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the share of successes, resampling trials.

    If all or none succeed, it is Wilson's score interval.

    >>> accuracy_interval([True, False] * 50)
    (0.4, 0.6)
    """
    if not (trials := len(successes)):
        raise UndefinedError("there are no trials")
    # The number of successes in a resample is exactly binomial, so no trial need be drawn.
    share = np.count_nonzero(successes) / trials
    resampled = np.random.default_rng(seed).binomial(trials, share, RESAMPLES) / trials
    return _wilson_at_ends(share, trials) or central_95(resampled)


def clustered_interval(
    players: Sequence[tuple[float, int]], *, seed: int = 0
) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the share of successes, resampling players.

    One player's trials are not independent. Each player is a pair of successes, which may be
    partial, and trials. If all or none succeed, it is Wilson's interval over the players.

    >>> clustered_interval([(50, 50), (0, 50)])
    (0.0, 1.0)
    """
    bootstrap = clustered_mean_interval(players, seed=seed)
    successes, trials = map(sum, zip(*players, strict=True))
    # Such data cannot show how alike one player's trials are, so they count as one observation.
    # Kish's effective number allows for players who weigh more in the share than others.
    effective = trials**2 / sum(count**2 for _, count in players)
    return _wilson_at_ends(successes / trials, effective) or bootstrap


def clustered_mean_interval(
    players: Sequence[tuple[float, int]], *, seed: int = 0
) -> tuple[float, float]:
    """The same bootstrap for any mean. Each player is a pair of a sum and a count.

    >>> clustered_mean_interval([(50, 50), (25, 25)])
    (1.0, 1.0)
    """
    if len(players) < 2:
        raise UndefinedError("resampling players needs two of them")
    (sums, counts), draws = np.array(players).T, cluster_draws(len(players), seed)
    return central_95([sums[drawn].sum(1) / counts[drawn].sum(1) for drawn in draws])


def cluster_draws(clusters: int, seed: int = 0) -> Iterator[Labels]:
    """Batches of resamples. Each row draws the numbers of as many clusters as there are."""
    rng = np.random.default_rng(seed)
    for _ in range(_PLAYER_RESAMPLES // _AT_ONCE):
        yield rng.integers(clusters, size=(_AT_ONCE, clusters))


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of a mean.

    >>> mean_interval([2, 2, 2])
    (2.0, 2.0)
    """
    rng, column = np.random.default_rng(0), np.asarray(values)
    means = [rng.choice(column, len(column)).mean() for _ in range(_SLOW_RESAMPLES)]
    return central_95(means)


def share_interval(shares: Sequence[float]) -> tuple[float, float]:
    """`mean_interval` for trials' partial successes, or Wilson's if all are 0 or all are 1."""
    return _wilson_at_ends(sum(shares) / len(shares), len(shares)) or mean_interval(shares)


def distinct_interval(rows: Sequence[Collection[str]]) -> tuple[float, float]:
    """A 95% bootstrap interval of how many distinct words the rows hold.

    A resample repeats rows and so always has fewer words. Its spread is kept, and centred on
    the true count.

    >>> distinct_interval([{"a", "b"}] * 9)
    (2.0, 2.0)
    """
    word, distinct = label(one for row in rows for one in row)
    row_of_word = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    rng, counts = np.random.default_rng(0), []
    for _ in range(_SLOW_RESAMPLES):
        drawn = np.bincount(rng.integers(len(rows), size=len(rows)), minlength=len(rows)) > 0
        counts.append(np.count_nonzero(np.bincount(word[drawn[row_of_word]])))
    margin = 1.96 * float(np.std(counts))
    return max(0.0, len(distinct) - margin), len(distinct) + margin


def central_95(resampled: ArrayLike) -> tuple[float, float]:
    low, high = np.quantile(np.asarray(resampled), [0.025, 0.975])
    return float(low), float(high)


def _wilson_at_ends(share: float, observations: float) -> tuple[float, float] | None:
    """Wilson's 95% score interval of a share of 0 or 1, whose resamples would all be alike."""
    width = _Z**2 / (observations + _Z**2)
    return {0.0: (0.0, width), 1.0: (1 - width, 1.0)}.get(share)
