"""Spearman's test of each measure against each numeric setting that a sweep varies."""

from collections.abc import Sequence
from math import factorial
from typing import Any

from signalry.records.sweep_results import MOST_RUNS_FOR_EXACT_P, SweepRow, Trend, lines_along

_FEWEST_RUNS = 3


def trends(table: Sequence[SweepRow], varied: Sequence[str]) -> list[Trend]:
    def count(*keys: str) -> int:
        return len({tuple(row.condition[key] for key in keys) for row in table})

    numeric = [k for k in varied if all(type(row.condition[k]) in (int, float) for row in table)]
    found = []
    for along in numeric:
        # Settings that only ever change together are one dimension, named for the first.
        tied = [key for key in numeric if count(key) == count(along) == count(key, along)]
        if tied[0] != along:
            continue
        found += [_trend(rows, along, tied) for rows in lines_along(table, tied) if len(rows) > 1]
    return found


def _trend(rows: Sequence[SweepRow], along: str, tied: Sequence[str]) -> Trend:
    settings = [row.condition[along] for row in rows for _ in row.values]
    values = [value for row in rows for value in row.values]
    result: dict[str, Any] = dict.fromkeys(["rho", "p", "undefined"])
    if None in values:
        result["undefined"] = next(row.undefined for row in rows if None in row.values)
    elif len(values) < _FEWEST_RUNS or len(set(settings)) < 2:
        result["undefined"] = f"a test needs {_FEWEST_RUNS} runs, and two values of {along}"
    elif len(set(values)) < 2:
        result["undefined"] = "the measure is the same in every run"
    else:
        result["rho"], result["p"] = _spearman(settings, values)
    held = {key: value for key, value in rows[0].condition.items() if key not in tied}
    return Trend(along=along, condition=held, measure=rows[0].measure, n=len(values), **result)


def _spearman(settings: Sequence[Any], values: Sequence[Any]) -> tuple[float, float]:
    """Exact for a few runs, because the t approximation gives p = 0 to any three in order."""
    from scipy.stats import PermutationMethod, pearsonr, rankdata

    orders = factorial(len(values))
    exact = PermutationMethod(n_resamples=orders) if len(values) <= MOST_RUNS_FOR_EXACT_P else None
    rho, p = pearsonr(rankdata(settings), rankdata(values), method=exact)
    return float(rho), max(float(p), 2 / orders)
