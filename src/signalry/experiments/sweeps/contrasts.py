"""Differences between a sweep's conditions that differ along one dimension of its grid."""

from collections.abc import Sequence
from itertools import combinations

from signalry.metrics.differences import difference
from signalry.records.sweep_results import Contrast, SweepRow, lines_along

MOST_LEVELS_FOR_ALL_PAIRS = 5  # with more, each is compared with the first only


def contrasts(table: Sequence[SweepRow], dimensions: Sequence[Sequence[str]]) -> list[Contrast]:
    """A dimension is the settings that one list of the grid, or the cases, vary together."""
    found = []
    for keys in dimensions:
        for rows in lines_along(table, keys):
            few = len(rows) <= MOST_LEVELS_FOR_ALL_PAIRS
            pairs = combinations(rows, 2) if few else ((rows[0], row) for row in rows[1:])
            found += [_contrast(later, earlier, keys) for earlier, later in pairs]
    return found


def _contrast(a: SweepRow, b: SweepRow, keys: Sequence[str]) -> Contrast:
    return Contrast(
        condition={key: value for key, value in a.condition.items() if key not in keys},
        level_a={key: a.condition[key] for key in keys},
        level_b={key: b.condition[key] for key in keys},
        **dict(difference(a.measure, a.by_seed, b.by_seed)),
    )
