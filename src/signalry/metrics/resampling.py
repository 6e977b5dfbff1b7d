"""Topsim's interval and Mantel test. Both take a meaning whole, with all its rows.

Neither the pairs that share a row nor the rows that share a meaning are independent.
"""

import numpy as np
from scipy.special import stdtrit

from signalry.metrics.histogram import Cells, Correlation, DistinctRows, midranks, thinned
from signalry.metrics.labels import Floats, Labels, UndefinedError, dot

MAX_MEANINGS = 1_000
MAX_ROWS = 2_000
FEWEST_MEANINGS = 5  # four have 24 orders, and any symmetry among them rules out p < .05
_MOST_LEFT_OUT = 100  # more meanings than this are left out in as many groups
_STRIP = 64  # rows of a shuffled matrix that stay in the cache


class Sample:
    """Few enough meanings, and rows of each, to keep the histogram cell of every pair in memory."""

    def __init__(self, rows: DistinctRows, rng: np.random.Generator, *, ranked: bool) -> None:
        totals = _sums(rows.meaning, rows.weight)
        if (count := np.count_nonzero(totals)) < FEWEST_MEANINGS:
            raise UndefinedError(
                f"too few meanings: an interval or a test needs {FEWEST_MEANINGS}, and there are "
                f"{count}"
            )
        self._effective = _effective_count(totals)
        kept, self._meaning, weight = _choose(rows, totals, rng)
        self.rows, self.meanings = len(kept), int(self._meaning.max()) + 1
        sizes = _sums(self._meaning, weight)
        self._scale = np.sqrt(_effective_count(sizes) / self._effective)
        self._ranked, self._levels = ranked, rows.message_levels
        first, second = np.triu_indices(self.rows)
        keys = rows.keys(kept, kept)[first, second]
        self._pairs = weight[first] * weight[second]
        self._pairs[first == second] = weight * np.maximum(weight - 1, 0) / 2
        self._first, self._second = self._meaning[first], self._meaning[second]
        share = weight / sizes[self._meaning]  # in the test, every meaning counts the same
        self._share = share[first] * share[second] * (self._first != self._second)
        cells, self._cell = np.unique(keys, return_inverse=True)
        self._cells = Cells.of(cells, _sums(self._cell, self._pairs))

    def interval(self, value: float, *, between: bool) -> tuple[float, float]:
        """The 95% jackknife interval around `value`: Student's t, on Fisher's z scale."""
        if round(self._effective) < FEWEST_MEANINGS:
            raise UndefinedError(
                f"too few meanings: an interval needs {FEWEST_MEANINGS}, and these are so unevenly "
                f"common that they count as {self._effective:.0f}"
            )
        if abs(value) == 1:
            # No spread to measure. Unsampled exceptions might still spoil their share of pairs.
            low, high = sorted((value, value * 0.025 ** (2 / self._effective)))
            return float(low), float(high)
        values = self.jackknife(between=between)
        error = np.std(values) * np.sqrt(len(values) - 1) * self._scale / (1 - value**2)
        # A symmetric language looks the same whichever meaning is left out.
        error = max(error, np.sqrt(2 / (self._effective * (self._effective - 1))))
        reach = stdtrit(min(self._effective, len(values)) - 1, 0.975) * error
        low, high = np.tanh(np.arctanh(value) + np.array([-reach, reach])).tolist()
        return low, high

    def jackknife(self, *, between: bool) -> list[float]:
        """The topsims that result from leaving out each meaning in turn."""
        groups = min(self.meanings, _MOST_LEFT_OUT)
        first, second = (np.asarray(of % groups, np.uint8) for of in (self._first, self._second))
        values = []
        for group in range(groups):
            gone = np.flatnonzero((first == group) | (second == group))
            lost = np.bincount(self._cell[gone], self._pairs[gone], len(self._cells.pairs))
            left = Correlation(self._levels, ranked=self._ranked, between=between)
            left.add(self._cells._replace(pairs=(self._cells.pairs - lost).round(6)))
            try:
                values.append(left.value())
            except UndefinedError as reason:
                raise UndefinedError(f"without one of the meanings, {reason}") from None
        return values

    def mantel(self, permutations: int, rng: np.random.Generator) -> float:
        """The share of shuffles of the meanings, the actual order among them, that fit as well."""
        meaning = self._scores(self._cells.meaning)
        message = self._scores(self._levels[self._cells.message])
        message += message.T
        starts = range(0, self.meanings, _STRIP)
        strips = [meaning[start : start + _STRIP, start:].copy() for start in starts]

        def product(order: Labels) -> float:
            """A shuffle changes neither mean nor spread, so sums of products can be compared."""
            shuffled = (message[order[s : s + _STRIP]].take(order[s:], axis=1) for s in starts)
            return sum(map(dot, strips, shuffled))

        slack = 1e-10 * np.sqrt(dot(meaning, meaning) * dot(message, message)) + 1e-20
        actual = product(np.arange(self.meanings)) - float(slack)
        orders = (rng.permutation(self.meanings) for _ in range(permutations))
        return (1 + sum(product(order) >= actual for order in orders)) / (1 + permutations)

    def _scores(self, of_cells: Floats) -> Floats:
        """Above the diagonal, the centred mean score of each two meanings' pairs of rows."""
        shares = np.bincount(self._cell, self._share)
        if self._ranked:
            level = np.unique(of_cells, return_inverse=True)[1]
            of_cells = midranks(np.bincount(level, shares))[level]
        scores = (of_cells - np.average(of_cells, weights=shares))[self._cell] * self._share
        size = self.meanings
        return _sums(self._first * size + self._second, scores, size**2).reshape(size, size)


def _sums(labels: Labels, values: Labels | Floats, size: int = 0) -> Floats:
    return np.asarray(np.bincount(labels, values, size), float)


def _effective_count(sizes: Floats) -> float:
    """How many equally common meanings would say as much as these (Kish's formula)."""
    return float(sizes.sum() ** 2 / dot(sizes, sizes))


def _choose(
    rows: DistinctRows, totals: Floats, rng: np.random.Generator
) -> tuple[Labels, Labels, Floats]:
    """Distinct rows, their meanings renumbered at random, and how many rows each stands for."""
    chosen = rng.permutation(np.flatnonzero(totals))[:MAX_MEANINGS]
    order = np.argsort(rows.meaning, kind="stable")
    members = np.split(order, np.bincount(rows.meaning).cumsum())
    fits = sum(len(members[meaning]) for meaning in chosen) <= MAX_ROWS
    most = MAX_ROWS if fits else MAX_ROWS // len(chosen)
    kept, weights = [], []
    for meaning in chosen:
        own = members[meaning]
        weight = rows.weight[own].astype(float)
        if len(own) > most:
            weight = thinned(rows.weight[own], most, rng) * totals[meaning] / most
        kept.append(own[weight > 0])
        weights.append(weight[weight > 0])
    meanings = np.repeat(np.arange(len(chosen)), list(map(len, kept)))
    return np.concatenate(kept), meanings, np.concatenate(weights)
