"""Topographic similarity: do similar meanings get similar messages?"""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from signalry.core import SignalryError
from signalry.metrics.distances import THREE_AXES, MeaningDistance, edit_distance, meaning_distance
from signalry.metrics.histogram import DistinctRows, correlation
from signalry.metrics.labels import (
    Coded,
    Column,
    UndefinedError,
    choose,
    code,
    count_pairs,
    sequences,
)

METHODS = {"spearman": True, "pearson": False}  # whether distances are ranked
MAX_ROWS = 40_000
MAX_SORTED_ROWS = 20_000
MAX_RESAMPLED_ROWS = 1_000
MAX_RESAMPLES = 100_000
_BLOCK = 64  # symbols that rapidfuzz compares at once; longer messages cost the square


@dataclass(frozen=True)
class TopsimSummary:
    """A topsim, with its sample size, confidence interval and p-value."""

    value: float
    rows: int
    """How many rows `value` was computed from."""
    exact: bool
    """False if those are a random sample of the rows given."""
    interval: tuple[float, float] | None = None
    """The 95% bootstrap interval."""
    p_value: float | None = None
    """From the one-sided Mantel test against no relation between messages and meanings."""
    resampled_rows: int = 0
    """How many rows the bootstrap and the Mantel test used."""
    undefined: dict[str, str] = field(default_factory=dict)
    """Why `interval` or `p_value` is None."""


def topsim(
    messages: Column,
    meanings: Column,
    *,
    distance: MeaningDistance = "hamming",
    eos: Hashable | None = None,
    edit_scale: str = "mean",
    method: str = "spearman",
    max_rows: int | None = None,
    seed: int = 0,
) -> float:
    """The correlation between message distance and meaning distance, over all pairs of rows.

    distance : between meanings. "hamming", "euclidean" or "cosine" for rows of attributes;
        "edit" for sequences, over their mean length; "hausdorff" for sets of rows of
        attributes, under Hamming distance; a symmetric function of two meanings; or a square
        matrix, whose row numbers the meanings then are
    edit_scale : message distance is Levenshtein's, over the "mean" of the two lengths, over
        the "longer" one, or over "none". Two empty messages are 0 apart
    method : "spearman", with average ranks for ties, or "pearson"
    max_rows : the most distinct rows for an exact result. Of more, this many rows are sampled,
        with a warning. By default 40,000, or 20,000 where meaning distances take so many values
        that they must be sorted; fewer in proportion as messages average over 64 symbols
    seed : the random seed for that sample

    It is from -1 to 1, where nearer meanings always have nearer messages. It has no unit.

    >>> meanings = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> topsim([[1, 3], [1, 4], [2, 3], [2, 4]], meanings)
    1.0
    >>> round(topsim([[1], [1, 2], [3], [3, 2, 2, 2]], meanings), 4)
    0.8402
    """
    summary = topsim_summary(**locals(), resamples=0)  # it takes all the same arguments
    if not summary.exact:
        warnings.warn(
            f"topsim used a sample of {summary.rows:,} rows (seed {seed}); raise max_rows for "
            "the exact value",
            stacklevel=2,
        )
    return summary.value


def topsim_summary(
    messages: Column,
    meanings: Column,
    *,
    distance: MeaningDistance = "hamming",
    eos: Hashable | None = None,
    edit_scale: str = "mean",
    method: str = "spearman",
    max_rows: int | None = None,
    seed: int = 0,
    resamples: int = 999,
) -> TopsimSummary:
    """`topsim`, with a 95% bootstrap interval over rows and a Mantel permutation test.

    Both use at most 1,000 rows, chosen at random. The interval's width is then scaled by the
    square root of 1,000 over the number of rows; the test stays valid, but has less power.

    resamples : how many bootstrap draws, and how many permutations; 0 for neither
    seed : the random seed for every draw

    The others are those of `topsim`.

    >>> meanings = [(a, b) for a in range(5) for b in range(5)]
    >>> summary = topsim_summary([(a, 5 + b) for a, b in meanings], meanings, resamples=99)
    >>> summary.value, summary.interval, summary.p_value
    (1.0, (1.0, 1.0), 0.01)
    """
    ranked = choose("method", method, METHODS)
    check_sizes(max_rows, seed, resamples)
    said, meant = code(messages, eos), code(meanings)
    given = len(said.labels)
    if given == len(meant.labels) < 3:
        raise UndefinedError("it needs at least three messages")
    rng = np.random.default_rng(seed)
    rows = DistinctRows(
        *count_pairs(said.labels, meant.labels),
        edit_distance(said.distinct, edit_scale),
        meaning_distance(meant.distinct, distance),
    )
    limit = max_rows or _default_limit(rows, said)
    if len(rows.weight) > limit:
        chosen = rng.choice(given, limit, replace=False)
        message, meaning, weight = count_pairs(said.labels[chosen], meant.labels[chosen])
        rows = replace(rows, message=message, meaning=meaning, weight=weight)
    used = int(rows.weight.sum())
    try:
        value = correlation(rows.histogram(), rows.message_levels, ranked=ranked)
    except UndefinedError as reason:
        first = meant.distinct[0]
        nested = isinstance(first, tuple) and any(isinstance(part, tuple) for part in first)
        by_parts = isinstance(distance, str) and distance in ("hamming", "edit")
        if nested and by_parts and "meanings" in str(reason):
            raise UndefinedError(f"{reason}: {THREE_AXES}") from None
        raise
    summary = TopsimSummary(value, used, exact=used == given)
    try:
        return _with_uncertainty(summary, rows, ranked, resamples, rng)
    except UndefinedError as reason:
        return replace(summary, undefined=dict.fromkeys(("interval", "p_value"), str(reason)))


def check_sizes(max_rows: int | None, seed: int, resamples: int) -> None:
    if max_rows is not None and max_rows < 3:
        raise SignalryError(f"max_rows = {max_rows}: it should be 3 or more")
    if seed < 0:
        raise SignalryError(f"seed = {seed}: it should be 0 or more")
    if not 0 <= resamples <= MAX_RESAMPLES:
        raise SignalryError(f"resamples = {resamples}: it should be from 0 to {MAX_RESAMPLES:,}")


def _default_limit(rows: DistinctRows, said: Coded) -> int:
    length = sum(map(len, sequences(said.distinct))) / len(said.distinct)
    return int(
        (MAX_ROWS if rows.has_few_levels else MAX_SORTED_ROWS) * _BLOCK / max(length, _BLOCK)
    )


def _with_uncertainty(
    summary: TopsimSummary,
    rows: DistinctRows,
    ranked: bool,
    resamples: int,
    rng: np.random.Generator,
) -> TopsimSummary:
    if not resamples:
        raise UndefinedError("resamples is 0")
    from signalry.metrics.resampling import Sample  # scipy.sparse is slow to import

    size = min(summary.rows, MAX_RESAMPLED_ROWS)
    chosen = np.sort(rng.choice(summary.rows, size, replace=False))
    try:
        sample = Sample(rows, rows.weight.cumsum().searchsorted(chosen, "right"), ranked=ranked)
    except UndefinedError as reason:
        raise UndefinedError(f"in a sample of {size:,} rows, {reason}") from None
    summary = replace(summary, p_value=sample.mantel(resamples, rng), resampled_rows=size)
    draws = sample.bootstrap(resamples, rng)
    if len(draws) < 0.975 * resamples:  # the others could fill a whole tail
        why = "the rows are too few or too alike: many resamples of them have no topsim"
        return replace(summary, undefined={"interval": why})
    errors = (np.quantile(draws, [0.025, 0.975]) - sample.value) * np.sqrt(size / summary.rows)
    low, high = np.clip(summary.value + errors, -1, 1).tolist()
    return replace(summary, interval=(low, high))
