"""Topsim's interval and Mantel test. Both take a meaning whole, with all its rows.

Neither the pairs that share a row nor the rows that share a meaning are independent.
"""

import numpy as np

from signalry.metrics.distances import Distance
from signalry.metrics.histogram import Correlation, DistinctRows, midranks, thinned
from signalry.metrics.labels import Floats, Labels, UndefinedError, dot

MAX_MEANINGS = 1_000
MAX_ROWS = 2_000
FEWEST_MEANINGS = 5  # four have 24 orders, and any symmetry among them rules out p < .05
_MOST_LEFT_OUT = 100  # more meanings than this are left out in as many groups
_STRIP = 64  # rows of a shuffled matrix that stay in the cache


class Sample:
    """All the rows if their meanings are few; otherwise few enough to list every pair."""

    def __init__(
        self, rows: DistinctRows, distance: Distance, rng: np.random.Generator, *, ranked: bool
    ) -> None:
        totals = _sums(rows.meaning, rows.weight)
        if (count := np.count_nonzero(totals)) < FEWEST_MEANINGS:
            raise UndefinedError(
                f"too few meanings: an interval or a test needs {FEWEST_MEANINGS}, and there are "
                f"{count}"
            )
        self._effective = _effective_count(totals)
        chosen = rng.permutation(np.flatnonzero(totals))[:MAX_MEANINGS]
        if len(chosen) < count or not rows.has_few_meanings:
            rows = rows.reweighted(_fewer_rows(rows, chosen, rng))
        self.rows, self.meanings = len(rows.weight), len(chosen)
        self._scale = np.sqrt(_effective_count(totals[chosen]) / self._effective)
        self._ranked, self._levels = ranked, rows.message_levels
        first, second, _, self._pairs = rows.by_meanings
        self._cells, self._cell = rows.by_meanings.cells(distance)
        # In the test, every meaning counts the same.
        self._share = self._pairs / (totals[first] * totals[second]) * (first != second)
        number = np.zeros_like(totals, np.int64)  # at random, for the jackknife's groups
        number[chosen] = np.arange(len(chosen))
        first, second = number[first], number[second]
        self._first, self._second = np.minimum(first, second), np.maximum(first, second)

    def interval(self, value: float, *, between: bool) -> tuple[float, float]:
        """The 95% jackknife interval around `value`: Student's t, on Fisher's z scale."""
        from scipy.special import stdtrit  # slow to import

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
        pair = self._first * size + self._second
        return _sums(pair, scores, size**2).reshape(size, size)


def _sums(labels: Labels, values: Labels | Floats, size: int = 0) -> Floats:
    return np.asarray(np.bincount(labels, values, size), float)


def _effective_count(sizes: Floats) -> float:
    """How many equally common meanings would say as much as these (Kish's formula)."""
    return float(sizes.sum() ** 2 / dot(sizes, sizes))


def _fewer_rows(rows: DistinctRows, chosen: Labels, rng: np.random.Generator) -> Floats:
    """New weights, which leave only the chosen meanings, and few rows to stand for all of each."""
    order = np.argsort(rows.meaning, kind="stable")
    members = np.split(order, np.bincount(rows.meaning).cumsum())
    fits = sum(len(members[meaning]) for meaning in chosen) <= MAX_ROWS
    most = MAX_ROWS if fits else MAX_ROWS // len(chosen)
    weights = np.zeros(len(rows.weight))
    for own in (members[meaning] for meaning in chosen):
        weight = rows.weight[own]
        thin = len(own) > most
        weights[own] = thinned(weight, most, rng) * weight.sum() / most if thin else weight
    return weights
