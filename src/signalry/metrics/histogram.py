"""The joint histogram of two distances over all pairs of rows, and its correlation.

The histogram comes as bands of cells in rising order of meaning distance, so that ranks can be
given as the bands pass and no more than one band is in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from signalry.core import SignalryError
from signalry.metrics.distances import SPARE_BITS, Distance
from signalry.metrics.labels import Floats, Labels, UndefinedError, dot

_TILE = 512  # rows a side: a tile's arrays stay in the cache
_MOST_DENSE_CELLS = 2**19
_CELLS_PER_BAND = 2**21
_INDEX_STEP = 256
_SPARE = (1 << SPARE_BITS) - 1
_SAME = 1 << (SPARE_BITS - 1)  # in a key: both rows have the same meaning


class Cells(NamedTuple):
    """Sorted by `meaning`. No meaning distance occurs in two bands."""

    meaning: Floats
    message: Labels  # an index into the levels of message distance
    same: NDArray[np.bool_]  # whether these are pairs of rows that share their meaning
    pairs: Floats

    @classmethod
    def of(cls, keys: Labels, pairs: Floats) -> "Cells":
        return cls((keys & ~_SPARE).view(float), keys & (_SAME - 1), keys & _SAME > 0, pairs)


@dataclass(frozen=True)
class DistinctRows:
    """Each row has a message, a meaning, and the number of times that it occurs."""

    message: Labels
    meaning: Labels
    weight: Labels
    between_messages: Distance
    between_meanings: Distance

    @property
    def message_levels(self) -> Floats:
        assert self.between_messages.levels is not None
        return self.between_messages.levels

    @property
    def has_few_levels(self) -> bool:
        levels = self.between_meanings.levels
        return levels is not None and len(levels) * len(self.message_levels) <= _MOST_DENSE_CELLS

    def histogram(self) -> Iterator[Cells]:
        return self._counted() if self.has_few_levels else self._sorted()

    def keys(self, rows: Labels, columns: Labels) -> Labels:
        """Both distances of each pair in one integer. Floats from 0 up sort as their bits do."""
        keys = self.between_meanings.values(self.meaning[rows], self.meaning[columns]).view(
            np.int64
        )
        keys |= self.between_messages.tile(self.message[rows], self.message[columns])
        self._mark_same(keys, rows, columns, _SAME)
        return keys

    def _mark_same(self, tile: NDArray[Any], rows: Labels, columns: Labels, mark: int) -> None:
        """Adds `mark` where two rows share their meaning. In most tiles, none do."""
        first, second = self.meaning[rows], self.meaning[columns]
        if first.min() <= second.max() and second.min() <= first.max():
            narrow = np.min_scalar_type(max(first.max(), second.max()))
            tile += (first.astype(narrow)[:, None] == second.astype(narrow)) * tile.dtype.type(mark)

    def _tiles(self) -> Iterator[tuple[Labels, Labels, Floats | None]]:
        """Rows, other rows, and how many pairs each two stand for, or None if always one."""
        order = np.lexsort((self.meaning, self.weight))
        blocks = [order[start : start + _TILE] for start in range(0, len(order), _TILE)]
        for first, rows in enumerate(blocks):
            weight = self.weight[rows].astype(float)
            within = np.triu(np.outer(weight, weight), 1)
            np.fill_diagonal(within, weight * (weight - 1) / 2)
            yield rows, rows, within.ravel()
            for columns in blocks[first + 1 :]:
                others = self.weight[columns].astype(float)
                yield rows, columns, np.outer(weight, others).ravel() if others[-1] > 1 else None

    def _counted(self) -> Iterator[Cells]:
        levels, width = self.between_meanings.levels, len(self.message_levels)
        assert levels is not None
        size = len(levels) * width
        counts = np.zeros(2 * size)  # pairs of different meanings, then those of one
        cell_type = np.min_scalar_type(len(counts))
        for rows, columns, pairs in self._tiles():
            cell = self.between_meanings.tile(self.meaning[rows], self.meaning[columns])
            cell = cell.astype(cell_type, copy=False) * width
            cell += self.between_messages.tile(self.message[rows], self.message[columns])
            self._mark_same(cell, rows, columns, size)
            found = np.bincount(cell.ravel(), pairs)
            counts[: len(found)] += found
        filled, same = np.nonzero(counts.reshape(2, size).T)
        yield Cells(levels[filled // width], filled % width, same > 0, counts[filled + same * size])

    def _sorted(self) -> Iterator[Cells]:
        """An external merge sort, for distances such as Euclidean that may all differ."""
        try:
            with SpooledTemporaryFile(16 * _CELLS_PER_BAND) as file:
                chunks = [
                    _SortedChunk(file, *_summed(self.keys(rows, columns).ravel(), pairs))
                    for rows, columns, pairs in self._tiles()
                ]
                marks = np.sort(np.concatenate([chunk.index for chunk in chunks]))
                edges = np.unique(marks[:: _CELLS_PER_BAND // _INDEX_STEP] & ~_SPARE)
                for low, high in pairwise([*edges, np.iinfo(np.int64).max]):
                    parts = zip(*(chunk.between(low, high) for chunk in chunks), strict=True)
                    yield Cells.of(*_summed(*map(np.concatenate, parts)))
        except OSError as error:
            raise SignalryError(
                f"cannot sort distances in {gettempdir()}: {error.strerror}; set TMPDIR to a "
                "folder with room, or lower max_rows"
            ) from error


class _SortedChunk:
    """Sorted keys and their counts, at the end of a file."""

    def __init__(self, file: SpooledTemporaryFile[bytes], keys: Labels, counts: Floats) -> None:
        count_type = np.min_scalar_type(int(counts.max(initial=0)))
        records = np.empty(len(keys), [("key", np.int64), ("count", count_type)])
        records["key"], records["count"] = keys, counts
        self.index = keys[::_INDEX_STEP].copy()
        self._file, self._start = file, file.tell()
        self._type, self._size = records.dtype, len(records)
        file.write(records.tobytes())

    def between(self, low: int, high: int) -> tuple[Labels, NDArray[Any]]:
        first, last = self.index.searchsorted([low, high]) * _INDEX_STEP
        first, last = max(0, first - _INDEX_STEP), min(last, self._size)
        self._file.seek(self._start + first * self._type.itemsize)
        records = np.frombuffer(self._file.read((last - first) * self._type.itemsize), self._type)
        records = records[slice(*records["key"].searchsorted([low, high]))]
        return records["key"], records["count"]


def _summed(keys: Labels, counts: NDArray[Any] | None) -> tuple[Labels, Floats]:
    """The distinct keys in order, and their total counts, where those are above 0."""
    if counts is None:
        counts = np.ones(len(keys))
    # Most keys count once, and sorting alone is several times as fast as sorting with counts.
    distinct, times = np.unique(keys[counts > 0], return_counts=True)
    totals = times.astype(float)
    many = np.flatnonzero(counts > 1)
    totals += np.bincount(distinct.searchsorted(keys[many]), counts[many] - 1, len(distinct))
    return distinct, totals


class Correlation:
    """Pearson's r between the two distances, or between their average ranks, a band at a time.

    With `between`, pairs of rows that share their meaning are left out.
    """

    def __init__(self, message_levels: Floats, *, ranked: bool, between: bool) -> None:
        self._levels, self._ranked, self._between = message_levels, ranked, between
        self._pairs, self._sums = np.zeros((2, len(message_levels)))  # for each of those levels
        self._squares, self._meaning_levels = 0.0, 0
        self._origin: float | None = None

    def add(self, band: Cells) -> None:
        pairs = np.where(band.same, 0, band.pairs) if self._between else band.pairs
        if not pairs.any():
            return
        level = np.cumsum(np.diff(band.meaning, prepend=band.meaning[:1]) != 0)
        ties = np.bincount(level, pairs)
        self._meaning_levels += int(np.count_nonzero(ties))
        score = (self._pairs.sum() + midranks(ties))[level] if self._ranked else band.meaning
        if self._origin is None:  # sums of squares lose precision far from the mean
            self._origin = dot(score, pairs) / pairs.sum()
        score = score - self._origin
        weighted = score * pairs
        self._squares += dot(weighted, score)
        self._sums += np.bincount(band.message, weighted, len(self._levels))
        self._pairs += np.bincount(band.message, pairs, len(self._levels))

    def value(self) -> float:
        pairs, sums = self._pairs, self._sums
        spreads = {"messages": int(np.count_nonzero(pairs)), "meanings": self._meaning_levels}
        for of, count in spreads.items():
            if count < 2:
                which = ", where the meanings differ" * self._between
                raise UndefinedError(f"all pairs of {of} are equally far apart{which}")
        other = midranks(pairs) if self._ranked else self._levels
        other = other - np.average(other, weights=pairs)
        spread = (self._squares - sums.sum() ** 2 / pairs.sum()) * dot(pairs, other**2)
        return round(float(np.clip(dot(sums, other) / np.sqrt(spread), -1, 1)), 12) + 0.0


def thinned(weight: Labels, size: int, rng: np.random.Generator) -> Labels:
    """How often each distinct row is in a sample of `size`. Scaling all weights changes nothing."""
    order = rng.permutation(len(weight))
    ends = weight[order].cumsum() / weight.sum()
    drawn = ends.searchsorted((np.arange(size) + rng.random()) / size)
    return np.bincount(order[drawn], minlength=len(weight))


def midranks(ties: NDArray[Any]) -> Floats:
    return np.asarray(ties.cumsum() - ties / 2)
