"""How sure a topsim is. Pairs that share a row are dependent, so rows are what is resampled."""

import numpy as np

from signalry.metrics.distances import SPARE_BITS
from signalry.metrics.histogram import Cells, Rows, correlation, scores
from signalry.metrics.labels import Floats, UndefinedError


class Sample:
    """Few enough rows to keep the cell of every pair in memory."""

    def __init__(self, rows: Rows, chosen: np.ndarray, *, ranked: bool) -> None:
        message, meaning = rows.message[chosen], rows.meaning[chosen]
        keys = rows.between_meanings.values(meaning, meaning).view(np.int64)
        keys |= rows.between_messages.tile(message, message)
        cells = np.unique(keys)
        self._cell = cells.searchsorted(keys)
        self._message = cells & (1 << SPARE_BITS) - 1
        self._meaning = (cells - self._message).view(float)
        self._message_levels, self._ranked = rows.message_levels, ranked
        self.size = len(chosen)
        self.value = self._topsim(np.ones(self.size))

    def bootstrap(self, resamples: int, rng: np.random.Generator) -> Floats:
        """Topsims of rows drawn with replacement, and NaN for each draw that has none."""
        values = np.full(resamples, np.nan)
        for draw in range(resamples):
            times = np.bincount(rng.integers(self.size, size=self.size), minlength=self.size)
            try:
                values[draw] = self._topsim(times.astype(float))
            except UndefinedError:
                continue
        return values

    def mantel(self, permutations: int, rng: np.random.Generator) -> float:
        """The share of shuffles, the actual order among them, with as high a topsim."""
        pairs = self._cell[np.triu_indices(self.size, 1)]
        values, level = np.unique(self._meaning, return_inverse=True)
        meaning = scores(values, level[pairs], ranked=self._ranked)[level][self._cell]
        message = scores(self._message_levels, self._message[pairs], ranked=self._ranked)
        message = message[self._message][self._cell]
        np.fill_diagonal(meaning, 0)
        # A shuffle changes neither mean nor spread, so the sum of products decides.
        slack = 1e-10 * np.linalg.norm(meaning) * np.linalg.norm(message)
        actual = np.vdot(meaning, message) - slack
        shuffled, as_high = np.empty_like(message), 1
        for _ in range(permutations):
            order = rng.permutation(self.size)
            message.take(order, axis=1, out=shuffled, mode="clip")  # "clip" needs no buffer
            as_high += sum(map(np.dot, meaning, (shuffled[row] for row in order))) >= actual
        return float(as_high / (permutations + 1))

    def _topsim(self, times: Floats) -> float:
        drawn = np.flatnonzero(times)
        pairs = np.outer(times[drawn], times[drawn])
        np.fill_diagonal(pairs, 0)  # a row beside its own copy would pass for a perfect pair
        cell = self._cell[drawn].take(drawn, axis=1)
        counts = np.bincount(cell.ravel(), pairs.ravel(), len(self._meaning)).astype(float)
        filled = np.flatnonzero(counts)
        band = Cells(self._meaning[filled], self._message[filled], counts[filled])
        return correlation([band], self._message_levels, ranked=self._ranked)
