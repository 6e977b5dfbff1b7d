"""Topographic similarity: do similar meanings get similar messages?"""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from signalry.core import SignalryError
from signalry.metrics.distances import THREE_AXES, MeaningDistance, edit_distance, meaning_distance
from signalry.metrics.histogram import Correlation, DistinctRows, thinned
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
MAX_RESAMPLES = 100_000
_UNCERTAINTY = ("interval", "between_interval", "p_value")
_BLOCK = 64  # symbols that rapidfuzz compares at once; longer messages cost the square


@dataclass(frozen=True)
class TopsimSummary:
    """A topsim, with its sample size, confidence interval and p-value."""

    value: float
    rows: int
    """How many rows `value` was computed from."""
    exact: bool
    """False if those are a random sample of the rows given."""
    meanings: int
    """How many distinct meanings those rows have. The intervals and the test rest on these."""
    between: float | None = None
    """`topsim_between`. It equals `value` if no meaning repeats."""
    interval: tuple[float, float] | None = None
    """The 95% interval of `value`."""
    between_interval: tuple[float, float] | None = None
    """The 95% interval of `between`."""
    p_value: float | None = None
    """From the one-sided Mantel test against like meanings having no more alike messages."""
    resampled_rows: int = 0
    """How many distinct rows the intervals and the test used."""
    undefined: dict[str, str] = field(default_factory=dict)
    """Why a figure is None, by its name."""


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
    Where meanings repeat, it is above 0 even for random words: see `topsim_between`.

    >>> meanings = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> topsim([[1, 3], [1, 4], [2, 3], [2, 4]], meanings)
    1.0
    >>> round(topsim([[1], [1, 2], [3], [3, 2, 2, 2]], meanings), 4)
    0.8402
    """
    return _without_resamples(**locals()).value


def topsim_between(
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
    """`topsim` over the pairs of rows whose meanings differ. It takes the same arguments.

    A pair of rows of one meaning raises `topsim` whenever that meaning keeps its word, whatever
    the word. This is about 0 for random words, and stays the same if every row is repeated.

    >>> meanings, words = [(0, 0), (0, 1), (1, 0), (1, 1)] * 30, ["a", "bb", "bc", "a"] * 30
    >>> round(topsim(words, meanings), 2), round(topsim_between(words, meanings), 2)
    (0.15, -0.98)
    """
    summary = _without_resamples(**locals())
    if summary.between is None:
        raise UndefinedError(summary.undefined["between"])
    return summary.between


def _without_resamples(**arguments: Any) -> TopsimSummary:
    summary = topsim_summary(**arguments, resamples=0)
    if not summary.exact:
        warnings.warn(
            f"topsim used a sample of {summary.rows:,} rows (seed {arguments['seed']}); raise "
            "max_rows for the exact value",
            stacklevel=3,
        )
    return summary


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
    """`topsim` and `topsim_between`, with their 95% intervals and a Mantel permutation test.

    The intervals leave out, and the test shuffles, whole meanings with all their rows. They need
    5 meanings, and use at most 1,000 meanings and 2,000 distinct rows, chosen at random; the
    intervals' width is then scaled to the number of all meanings.

    resamples : how many permutations the test makes; 0 for neither test nor intervals
    seed : the random seed for every draw

    The others are those of `topsim`.

    >>> meanings = [(a, b) for a in range(5) for b in range(5)]
    >>> summary = topsim_summary([(a, 5 + b) for a, b in meanings], meanings, resamples=99)
    >>> summary.between, summary.meanings, summary.p_value
    (1.0, 25, 0.01)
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
        weight = thinned(rows.weight, limit, rng)
        kept = weight > 0
        rows = replace(
            rows, message=rows.message[kept], meaning=rows.meaning[kept], weight=weight[kept]
        )
    used, distinct = int(rows.weight.sum()), len(np.unique(rows.meaning))
    correlations = [
        Correlation(rows.message_levels, ranked=ranked, between=between)
        for between in ((False, True) if distinct < used else (False,))
    ]
    for band in rows.histogram():
        for correlation in correlations:
            correlation.add(band)
    try:
        value = correlations[0].value()
    except UndefinedError as reason:
        first = meant.distinct[0]
        nested = isinstance(first, tuple) and any(isinstance(part, tuple) for part in first)
        by_parts = isinstance(distance, str) and distance in ("hamming", "edit")
        if nested and by_parts and "meanings" in str(reason):
            raise UndefinedError(f"{reason}: {THREE_AXES}") from None
        raise
    summary = TopsimSummary(value, used, used == given, distinct)
    summary = _with(summary, "between", correlations[-1].value)
    if not resamples:
        return _without(summary, _UNCERTAINTY, "resamples is 0")
    return _with_uncertainty(summary, rows, ranked, resamples, seed)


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
    summary: TopsimSummary, rows: DistinctRows, ranked: bool, resamples: int, seed: int
) -> TopsimSummary:
    from signalry.metrics.resampling import Sample  # SciPy is slow to import

    rng = np.random.default_rng([seed, 1])
    try:
        sample = Sample(rows, rng, ranked=ranked)
    except UndefinedError as reason:
        return _without(summary, _UNCERTAINTY, str(reason))
    if (between := summary.between) is None:
        return _without(summary, _UNCERTAINTY, summary.undefined["between"])
    summary = replace(summary, resampled_rows=sample.rows)
    summary = _with(summary, "p_value", lambda: sample.mantel(resamples, rng))
    summary = _with(summary, "interval", lambda: sample.interval(summary.value, between=False))
    if summary.meanings == summary.rows and summary.interval:
        return replace(summary, between_interval=summary.interval)
    return _with(summary, "between_interval", lambda: sample.interval(between, between=True))


def _with(summary: TopsimSummary, name: str, figure: Callable[[], Any]) -> TopsimSummary:
    try:
        return replace(summary, **{name: figure()})
    except UndefinedError as reason:
        return _without(summary, (name,), str(reason))


def _without(summary: TopsimSummary, names: tuple[str, ...], why: str) -> TopsimSummary:
    return replace(summary, undefined=summary.undefined | dict.fromkeys(names, why))
