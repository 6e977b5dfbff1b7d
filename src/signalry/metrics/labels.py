"""What all metrics share: rows as integer labels, and the undefined result."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from signalry.errors import SignalryError

Labels = NDArray[np.int64]
H = TypeVar("H", bound=Hashable)


class UndefinedError(SignalryError):
    """A metric has no value for this input; the message says why."""


def label(rows: Iterable[H]) -> tuple[Labels, list[H]]:
    """Each row's index among the distinct rows, and those rows."""
    distinct: dict[H, int] = {}
    labels = np.fromiter((distinct.setdefault(row, len(distinct)) for row in rows), np.int64)
    return labels, list(distinct)


def count_pairs(first: Labels, second: Labels) -> tuple[Labels, Labels, Labels]:
    """The distinct pairs of labels, sorted, as two columns and how often each occurs."""
    if len(first) != len(second):
        raise SignalryError(f"columns of {len(first)} and {len(second)} rows do not pair up")
    if not len(first):
        raise UndefinedError("there are no rows")
    base = second.max() + 1
    pairs, counts = np.unique(first * base + second, return_counts=True)
    return pairs // base, pairs % base, counts
