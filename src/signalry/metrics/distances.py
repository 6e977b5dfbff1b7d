"""Distances between messages and between meanings, computed a tile at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from signalry.core import SignalryError
from signalry.metrics.labels import (
    Floats,
    Labels,
    UndefinedError,
    attributes,
    choose,
    label,
    sequences,
    vectors,
)

MeaningDistance = str | Callable[[Any, Any], float] | ArrayLike
Tile = Callable[[Labels, Labels], NDArray[Any]]

# Distances are rounded to 29 binary digits, so that 0.1 + 0.2 ties with 0.3. The bits that this
# frees can hold any level of edit distance between messages up to MAX_LENGTH, and one flag.
SPARE_BITS = 23
MAX_LENGTH = 2048
_MOST_TABLED = 2048  # meanings whose distances are computed once and looked up
_MOST_SQUARES = 2**14  # on a grid this small, squared distances serve as levels
_MOST_SYMBOLS = 0x110000
THREE_AXES = (
    "the meanings have three axes, as each is a list of lists; flatten each, as with "
    "meanings.reshape(len(meanings), -1), or compare them as sets with distance 'hausdorff'"
)

# From two lengths, the whole number that an edit count is divided by, and a factor.
EDIT_SCALES: dict[str, tuple[Callable[[Any, Any], Any], int]] = {
    "mean": (np.add, 2),
    "longer": (np.maximum, 1),
    "none": (lambda first, _: np.ones_like(first), 1),
}


@dataclass(frozen=True)
class Distance:
    """`tile(rows, columns)` gives indices into `levels`, or distances if there are no levels."""

    tile: Tile
    levels: Floats | None = None

    def values(self, rows: Labels, columns: Labels) -> Floats:
        tile = self.tile(rows, columns)
        return rounded(tile) if self.levels is None else rounded(self.levels)[tile]


def rounded(distances: NDArray[Any]) -> Floats:
    copy: Floats = np.asarray(distances, float) + 0.0  # -0.0 becomes 0.0
    if not (copy.min() >= 0 and copy.max() < np.inf):
        raise SignalryError("a distance is negative, infinite or NaN; it should be 0 or more")
    bits = copy.view(np.int64)
    bits += 1 << (SPARE_BITS - 1)
    bits &= -1 << SPARE_BITS
    return copy


def edit_distance(rows: Sequence[Any], scale: str = "mean") -> Distance:
    divisor, factor = choose("edit_scale", scale, EDIT_SCALES)
    texts = _as_text(sequences(rows))
    lengths = np.array(list(map(len, texts)), np.int32)
    shortest, longest = lengths.min(), lengths.max()
    if longest > MAX_LENGTH:
        raise UndefinedError(f"a row has {longest:,} symbols, and the limit is {MAX_LENGTH:,}")
    least = divisor(shortest, shortest)
    divisors = np.arange(least, divisor(longest, longest) + 1)[:, None]
    edits = np.arange(longest + 1)
    possible = edits if scale == "none" else np.minimum(edits, divisors)
    levels, table = _levels(factor * possible / np.maximum(divisors, 1))
    index_type = np.min_scalar_type(table.size + 2 * len(edits))
    lengths = lengths.astype(index_type)

    def tile(rows: Labels, columns: Labels) -> NDArray[Any]:
        index = process.cdist(
            texts[rows], texts[columns], scorer=Levenshtein.distance, dtype=index_type
        )
        index += (divisor(lengths[rows, None], lengths[columns]) - int(least)) * len(edits)
        return table.take(index)

    return Distance(tile, levels)


def meaning_distance(meanings: Sequence[Any], distance: MeaningDistance) -> Distance:
    if isinstance(distance, str):
        found = choose("distance", distance, DISTANCES)(meanings)
    elif callable(distance):
        found = _from_function(meanings, distance)
    else:
        found = _from_matrix(meanings, np.asarray(distance, float))
    if len(meanings) > _MOST_TABLED:
        return found
    everything = np.arange(len(meanings))
    levels, table = found.levels, found.tile(everything, everything)
    if levels is None:
        if not np.allclose(rounded(table), table.T):
            raise SignalryError("the distance from a to b should equal that from b to a")
        levels, table = _levels(rounded(table))
    return Distance(lambda rows, columns: table[rows].take(columns, axis=1), levels)


def _hamming(meanings: Sequence[Any]) -> Distance:
    table = attributes(meanings)
    columns_first = np.ascontiguousarray(table.T, np.min_scalar_type(table.max(initial=0)))
    count_type = np.min_scalar_type(len(columns_first))

    def tile(rows: Labels, columns: Labels) -> NDArray[Any]:
        differing = np.zeros((len(rows), len(columns)), count_type)
        for attribute in columns_first:
            differing += (attribute[rows, None] != attribute[columns]).view(np.uint8)
        return differing

    return Distance(tile, np.arange(len(columns_first) + 1.0))


def _euclidean(meanings: Sequence[Any]) -> Distance:
    points, cdist = _numbers(meanings), scipy.spatial.distance.cdist
    widest = (np.ptp(points, axis=0) ** 2).sum()
    if widest >= _MOST_SQUARES or (points % 1).any():
        return Distance(lambda rows, columns: cdist(points[rows], points[columns]))

    def squares(rows: Labels, columns: Labels) -> NDArray[Any]:
        return np.asarray(cdist(points[rows], points[columns], "sqeuclidean"), np.uint16)

    return Distance(squares, np.sqrt(np.arange(widest + 1)))


def _cosine(meanings: Sequence[Any]) -> Distance:
    points = _numbers(meanings)
    norms = np.linalg.norm(points, axis=1, keepdims=True)
    if not norms.all():
        raise UndefinedError("a meaning is all zeros, so it has no direction")
    points /= norms
    # The subtraction leaves noise near 0, which relative rounding would keep.
    return Distance(lambda rows, columns: (1 - points[rows] @ points[columns].T).round(12))


def _hausdorff(meanings: Sequence[Any]) -> Distance:
    if not all(isinstance(meaning, tuple | frozenset) and meaning for meaning in meanings):
        raise UndefinedError("each meaning should be a set of one or more objects")
    member, objects = label(chain.from_iterable(meanings))
    between = _hamming(objects)
    members = np.split(member, np.cumsum(list(map(len, meanings)))[:-1])

    def one_way(sources: Labels, targets: Labels) -> NDArray[Any]:
        """The directed Hausdorff distance from each source to each target."""
        starts = np.cumsum([0, *(len(members[source]) for source in sources[:-1])])
        used, index = np.unique(np.concatenate([members[s] for s in sources]), return_inverse=True)
        nearest = (between.tile(members[target], used).min(0) for target in targets)
        return np.array([np.maximum.reduceat(row[index], starts) for row in nearest])

    def tile(rows: Labels, columns: Labels) -> NDArray[Any]:
        return np.asarray(np.maximum(one_way(rows, columns).T, one_way(columns, rows)))

    return Distance(tile, between.levels)


DISTANCES: dict[str, Callable[[Sequence[Any]], Distance]] = {
    "hamming": _hamming,
    "euclidean": _euclidean,
    "cosine": _cosine,
    "edit": edit_distance,
    "hausdorff": _hausdorff,
}


def _from_function(meanings: Sequence[Any], distance: Callable[[Any, Any], float]) -> Distance:
    def tile(rows: Labels, columns: Labels) -> Floats:
        others = [meanings[column] for column in columns]
        each = (distance(meanings[row], other) for row in rows for other in others)
        return np.fromiter(each, float).reshape(len(rows), -1)

    return Distance(tile)


def _from_matrix(meanings: Sequence[Any], matrix: Floats) -> Distance:
    if matrix.ndim != 2 or len(matrix) != len(matrix.T):
        raise SignalryError(f"distance has shape {matrix.shape}; it should be a square matrix")
    if not all(type(meaning) is int and 0 <= meaning < len(matrix) for meaning in meanings):
        raise SignalryError(
            f"with a matrix of distances, meanings are its row numbers, 0 to {len(matrix) - 1}"
        )
    index = np.array(meanings)
    return Distance(lambda rows, columns: matrix[np.ix_(index[rows], index[columns])])


def _numbers(meanings: Sequence[Any]) -> Floats:
    rows = vectors(meanings)
    for value in chain.from_iterable(rows):
        if isinstance(value, tuple):
            raise UndefinedError(THREE_AXES)
        if not isinstance(value, int | float) or abs(value) > 1e150:
            raise UndefinedError(f"it needs finite numbers, and a meaning holds {value!r:.60}")
    return np.array(rows, float)


def _levels(table: Floats) -> tuple[Floats, NDArray[Any]]:
    levels = np.unique(table)
    return levels, levels.searchsorted(table).astype(np.min_scalar_type(len(levels)))


def _as_text(messages: Sequence[Sequence[Any]]) -> NDArray[np.object_]:
    """One character for each symbol, which is what rapidfuzz compares fastest."""
    symbols = dict.fromkeys(chain.from_iterable(messages))
    if len(symbols) > _MOST_SYMBOLS:
        raise UndefinedError(f"there are over {_MOST_SYMBOLS:,} distinct symbols")
    letter = {symbol: chr(number) for number, symbol in enumerate(symbols)}.__getitem__
    return np.array(["".join(map(letter, message)) for message in messages], object)
