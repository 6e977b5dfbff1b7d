"""Spearman's rho between two figures of a sweep's runs: what predicts generalising and learning."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np

from signalry.experiments.sweeps.plan import SweepCell
from signalry.records.figures import Mean
from signalry.records.sweep_results import Correlation, Point

_OF_THE_WORLD = ("world", "data", "attributes", "values")
_STRUCTURE = ("all_topsim", "posdis", "bosdis")
_HELD_OUT = ("exact_accuracy.unseen", "accuracy.unseen")
_SPEED = "fresh_student.speed"
_FEWEST_RUNS = 5

Figures = Mapping[str, float | None]


def correlations(means: Iterable[Mean], cells: Mapping[Any, SweepCell]) -> list[Correlation]:
    """Held-out accuracy with the world's size; with fresh students, structure with both.

    `cells` gives the run behind each condition and seed that should count.
    """
    by_run: dict[Any, dict[str, float | None]] = defaultdict(dict)
    for mean in means:
        for seed, value in mean.by_seed.items():
            by_run[mean.condition, seed][mean.measure] = value
    runs = [
        (cell, by_run[key] | {"kinds": cell.config.kinds})
        for key, cell in cells.items()
        if key in by_run
    ]
    known = {name for _, figures in runs for name, value in figures.items() if value is not None}
    held_out = [name for name in _HELD_OUT if name in known][:1]
    pairs: list[tuple[str, str]] = []
    if len({figures["kinds"] for _, figures in runs} - {None}) > 1:
        pairs += product(["kinds"], held_out)
    if _SPEED in known:
        pairs += ((x, y) for y in (*held_out, _SPEED) for x in _STRUCTURE if x in known)
    return [correlation(x, y, _points(runs, x, y), within_worlds=x != "kinds") for x, y in pairs]


def _points(runs: Iterable[tuple[SweepCell, Figures]], x: str, y: str) -> list[Point]:
    return [
        Point(world={k: v for k, v in cell.condition.items() if k in _OF_THE_WORLD}, x=a, y=b)
        for cell, figures in runs
        if (a := figures.get(x)) is not None and (b := figures.get(y)) is not None
    ]


def correlation(x: str, y: str, points: list[Point], *, within_worlds: bool) -> Correlation:
    """`within_worlds` ranks each world's runs apart, since its size moves every figure."""
    from scipy.stats import rankdata

    groups: dict[str, list[tuple[float, float]]] = {}
    for point in points:
        groups.setdefault(repr(point.world) if within_worlds else "", []).append((point.x, point.y))
    found = Correlation(x=x, y=y, within_worlds=within_worlds, points=points)
    count = len(points) - len(groups) + 1  # each further world's mean rank uses up a run
    if count < _FEWEST_RUNS:
        found.undefined = f"a correlation needs {_FEWEST_RUNS} runs, and one more for each world"
        return found
    ranks = np.concatenate([(rankdata(g, axis=0) - 0.5) / len(g) for g in groups.values()])
    if not np.ptp(ranks, axis=0).all():
        found.undefined = "one of the figures is the same in every run"
        return found
    found.rho = rho = float(np.corrcoef(ranks.T)[0, 1])
    if abs(rho) < 1 - 1e-9:
        margin = 1.96 * ((1 + rho**2 / 2) / (count - 3)) ** 0.5  # Bonett & Wright (2000)
        low, high = np.tanh(np.arctanh(rho) + np.array([-margin, margin])).tolist()
        found.interval = low, high
    return found
