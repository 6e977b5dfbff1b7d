"""The joint histogram of two distances over all pairs of rows, and its correlation.

The histogram comes as bands of cells in rising order of meaning distance, so that ranks can be
given as the bands pass. There are three ways to fill it, and the first that fits is used:

1. With few meanings, pairs are counted by their two meanings, once for all distances.
2. With few levels of meaning distance, as Hamming's has, they are counted by that level.
3. Otherwise, as for Euclidean distance on real numbers, all pairs are sorted in memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from signalry.metrics.distances import SPARE_BITS, Distance
from signalry.metrics.labels import Floats, Labels, UndefinedError, dot

_TILE = 512  # rows a side: a tile's arrays stay in the cache
_MOST_COUNTED_CELLS = 2**22
_PAIRS_PER_BAND = 2**20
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


class MeaningPairs(NamedTuple):
    """How many pairs of rows have two given meanings, and a given level of message distance."""

    first: Labels
    second: Labels
    message: Labels
    pairs: Floats

    def cells(self, distance: Distance) -> tuple[Cells, Labels]:
        """Their histogram, and the cell that each entry falls in."""
        occurs = np.bincount(np.concatenate([self.first, self.second])) > 0
        used, place = np.flatnonzero(occurs), occurs.cumsum() - 1
        between = distance.values(used, used)[place[self.first], place[self.second]]
        keys = _keys(between, self.message, self.first == self.second)
        keys, cell = np.unique(keys, return_inverse=True)
        return Cells.of(keys, np.bincount(cell, self.pairs).astype(float)), cell


@dataclass(frozen=True)
class DistinctRows:
    """Each row has a message, a meaning, and the number of times that it occurs."""

    message: Labels
    meaning: Labels
    weight: NDArray[Any]
    between_messages: Distance

    def reweighted(self, weight: NDArray[Any]) -> "DistinctRows":
        kept = weight > 0
        return replace(
            self, message=self.message[kept], meaning=self.meaning[kept], weight=weight[kept]
        )

    @property
    def message_levels(self) -> Floats:
        assert self.between_messages.levels is not None
        return self.between_messages.levels

    @property
    def has_few_meanings(self) -> bool:
        return self._can_count(int(self.meaning.max() + 1) ** 2)

    def must_sort(self, distance: Distance) -> bool:
        few_levels = distance.levels is not None and self._can_count(2 * len(distance.levels))
        return not (self.has_few_meanings or few_levels)

    def histogram(self, distance: Distance) -> Iterator[Cells]:
        if self.has_few_meanings:
            yield self.by_meanings.cells(distance)[0]
        elif self.must_sort(distance):
            yield from self._sorted(distance)
        else:
            yield self._by_level(distance)

    @cached_property
    def by_meanings(self) -> MeaningPairs:
        """With many meanings this lists every pair, so the rows must then be few."""
        if self.has_few_meanings:
            count = int(self.meaning.max() + 1)
            pair, message, pairs = self._counted(count**2, lambda a, b: (a * count)[:, None] + b)
            return MeaningPairs(pair // count, pair % count, message, pairs)
        first, second = np.triu_indices(len(self.weight))
        message = self.between_messages.tile(self.message, self.message)[first, second]
        pairs = _pairs_within(self.weight)[first, second]
        return MeaningPairs(self.meaning[first], self.meaning[second], message, pairs)

    def _by_level(self, distance: Distance) -> Cells:
        assert distance.levels is not None
        kinds = 2 * len(distance.levels)  # each level, for different meanings and for the same
        narrow = np.min_scalar_type(kinds * len(self.message_levels))

        def kind(first: Labels, second: Labels) -> NDArray[Any]:
            level = distance.tile(first, second).astype(narrow)
            return np.asarray(level * 2 + _same(first, second))

        found, message, pairs = self._counted(kinds, kind)
        return Cells(distance.levels[found // 2], message, found % 2 > 0, pairs)

    def _can_count(self, kinds: int) -> bool:
        return kinds * len(self.message_levels) <= _MOST_COUNTED_CELLS

    def _counted(
        self, kinds: int, kind: Callable[[Labels, Labels], NDArray[Any]]
    ) -> tuple[Labels, Labels, Floats]:
        """Each `kind` of two meanings and level of message distance that occurs, with its pairs."""
        width = len(self.message_levels)
        counts = np.zeros(kinds * width)
        for rows, columns, pairs in self._tiles():
            cell = kind(self.meaning[rows], self.meaning[columns])
            cell *= width
            cell += self.between_messages.tile(self.message[rows], self.message[columns])
            np.add.at(counts, cell.ravel(), pairs)
        filled = np.flatnonzero(counts)
        return filled // width, filled % width, counts[filled]

    def _sorted(self, distance: Distance) -> Iterator[Cells]:
        """Keeps a key for each pair of distinct rows, and a count only where that is not one."""
        keys, end = np.empty(len(self.weight) * (len(self.weight) + 1) // 2, np.int64), 0
        repeats = []
        for rows, columns, pairs in self._tiles():
            first, second = self.meaning[rows], self.meaning[columns]
            message = self.between_messages.tile(self.message[rows], self.message[columns])
            tile = _keys(distance.values(first, second), message, _same(first, second)).ravel()
            counts = np.broadcast_to(pairs, tile.shape)
            repeats.append((tile[counts > 1], counts[counts > 1] - 1))
            tile = tile[counts > 0]
            keys[end : end + len(tile)] = tile
            end += len(tile)
        keys = keys[:end]
        keys.sort()
        repeated, more = map(np.concatenate, zip(*repeats, strict=True))
        order = repeated.argsort()
        repeated, more = repeated[order], more[order]
        edges = np.unique(keys[::_PAIRS_PER_BAND] & ~_SPARE)
        for band in pairwise([*edges, np.iinfo(np.int64).max]):
            distinct, times = np.unique(keys[slice(*keys.searchsorted(band))], return_counts=True)
            own = slice(*repeated.searchsorted(band))
            added = np.bincount(distinct.searchsorted(repeated[own]), more[own], len(distinct))
            yield Cells.of(distinct, times + added.astype(float))

    def _tiles(self) -> Iterator[tuple[Labels, Labels, Floats | float]]:
        """Rows, other rows, and how many pairs each two stand for."""
        order = np.lexsort((self.meaning, self.weight))
        blocks = [order[start : start + _TILE] for start in range(0, len(order), _TILE)]
        for first, rows in enumerate(blocks):
            weight = self.weight[rows].astype(float)
            yield rows, rows, _pairs_within(weight).ravel()
            for columns in blocks[first + 1 :]:
                others = self.weight[columns].astype(float)
                alike = weight[0] == weight[-1] and others[0] == others[-1]
                pairs = weight[0] * others[0] if alike else np.outer(weight, others).ravel()
                yield rows, columns, pairs


def _pairs_within(weight: NDArray[Any]) -> Floats:
    """How many pairs each two of these rows stand for, on and above the diagonal."""
    pairs = np.triu(np.outer(weight, weight), 1).astype(float)
    np.fill_diagonal(pairs, weight * np.maximum(weight - 1, 0) / 2)
    return pairs


def _same(first: Labels, second: Labels) -> NDArray[np.bool_]:
    """Which two rows share their meaning. In most tiles none do."""
    if first.min() > second.max() or second.min() > first.max():
        return np.zeros(1, bool)
    return np.asarray(first.astype(np.int32)[:, None] == second.astype(np.int32))


def _keys(meaning: Floats, message: NDArray[Any], same: NDArray[np.bool_]) -> Labels:
    """Both distances of each pair in one integer. Floats from 0 up sort as their bits do."""
    return np.asarray(meaning.view(np.int64) | message | same * _SAME)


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
