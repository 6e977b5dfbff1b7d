"""Topsim's bootstrap and Mantel test. They resample rows, since pairs are not independent."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array

from signalry.metrics.histogram import Cells, DistinctRows, correlation, midranks
from signalry.metrics.labels import Floats, Labels, UndefinedError, dot

_NUMBERS_PER_BATCH = 2**21
_STRIP = 64  # rows of a shuffled matrix that stay in the cache


class Sample:
    """A sample of rows, small enough to keep the histogram cell of every pair in memory."""

    def __init__(self, rows: DistinctRows, chosen: Labels, *, ranked: bool) -> None:
        self._size, self._ranked, self._levels = len(chosen), ranked, rows.message_levels
        self._pairs = np.triu_indices(self._size, 1)
        keys = rows.keys(chosen, chosen)[self._pairs]
        cells, self._cell, counts = np.unique(keys, return_inverse=True, return_counts=True)
        self._cells = Cells.of(cells, counts.astype(float))
        self.value = correlation([self._cells], self._levels, ranked=ranked)

    def bootstrap(self, resamples: int, rng: np.random.Generator) -> list[float]:
        """The topsims of rows drawn with replacement, from those draws that have one.

        A row is never paired with its own copy, which would pass for a perfect pair.
        """
        values = []
        for counts in self._resampled_counts(resamples, rng):
            with suppress(UndefinedError):
                cells = self._cells._replace(pairs=counts)
                values.append(correlation([cells], self._levels, ranked=self._ranked))
        return values

    def mantel(self, permutations: int, rng: np.random.Generator) -> float:
        """The share of shuffles, the actual order among them, with as high a topsim."""
        meaning = self._scores(self._cells.meaning)
        message = self._scores(self._levels[self._cells.message])
        message += message.T
        starts = range(0, self._size, _STRIP)
        strips = [meaning[start : start + _STRIP, start:].copy() for start in starts]

        def product(order: Labels) -> float:
            """A shuffle changes neither mean nor spread, so sums of products can be compared."""
            shuffled = (message[order[s : s + _STRIP]].take(order[s:], axis=1) for s in starts)
            return sum(map(dot, strips, shuffled))

        slack = 1e-10 * np.sqrt(dot(meaning, meaning) * dot(message, message))
        actual = product(np.arange(self._size)) - float(slack)
        as_high = sum(product(rng.permutation(self._size)) >= actual for _ in range(permutations))
        return (1 + as_high) / (1 + permutations)

    def _scores(self, of_cells: Floats) -> Floats:
        """What is correlated, centred, for each pair above the diagonal."""
        if self._ranked:
            level = np.unique(of_cells, return_inverse=True)[1]
            of_cells = midranks(np.bincount(level, self._cells.pairs))[level]
        matrix = np.zeros((self._size, self._size))
        matrix[self._pairs] = of_cells[self._cell] - of_cells[self._cell].mean()
        return matrix

    def _resampled_counts(self, resamples: int, rng: np.random.Generator) -> Iterator[Floats]:
        """A cell's count is the sum of times[i] * times[j] over its pairs.

        Grouping the pairs by cell and i makes that two sparse products for many draws at once.
        """
        first, second = self._pairs
        groups, group = np.unique(self._cell * self._size + first, return_inverse=True)
        cell, row = np.divmod(groups, self._size)
        partners, members = (
            _ones(group, second, self._size),
            _ones(cell, np.arange(len(row)), len(row)),
        )
        batch = max(1, _NUMBERS_PER_BATCH // len(groups))
        for start in range(0, resamples, batch):
            draws = rng.integers(self._size, size=(min(batch, resamples - start), self._size))
            times = np.stack([np.bincount(d, minlength=self._size) for d in draws], axis=1)
            times = times.astype(np.float32)  # exact, since no count reaches 2**24
            for counts in (members @ (partners @ times * times[row])).T:
                yield counts.astype(float)


def _ones(rows: Labels, columns: Labels, width: int) -> csr_array:
    ones = np.ones(len(rows), np.float32)
    return csr_array((ones, (rows, columns)), shape=(rows.max() + 1, width))
