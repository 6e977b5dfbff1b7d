"""Whether each part of a message encodes one attribute, from Chaabouni et al. 2020.

Each meaning should be a row of two or more categorical attributes.
"""

from collections.abc import Hashable
from itertools import chain
from typing import NamedTuple

import numpy as np

from signalry.metrics.information import entropy_terms
from signalry.metrics.labels import (
    Column,
    Floats,
    Labels,
    UndefinedError,
    attributes,
    code,
    count_pairs,
    label,
    sequences,
)


def posdis(messages: Column, meanings: Column, *, eos: Hashable | None = None) -> float:
    """Positional disentanglement: the mean, over positions, of (I1 - I2) / H.

    H is the entropy of the symbol at a position, and I1 and I2 are its two highest mutual
    informations with an attribute. Constant positions are left out. Past a message's end, a
    position holds a blank, which counts as one more symbol.

    It is from 0 to 1, where each position encodes one attribute. It has no unit.

    >>> posdis([[1, 1], [1, 2], [2, 1], [2, 2]], [[0, 0], [0, 1], [1, 0], [1, 1]])
    1.0
    """
    tokens = _tokens(messages, meanings, eos)
    return _mean_gap(tokens, tokens.row, tokens.position, tokens.symbol, "position")


def bosdis(messages: Column, meanings: Column, *, eos: Hashable | None = None) -> float:
    """Bag-of-symbols disentanglement: `posdis` over each symbol's count, in place of positions.

    It is from 0 to 1, where each symbol encodes one attribute, wherever it stands. It has no unit.

    >>> bosdis([[1, 3], [4, 1], [3, 2], [2, 4]], [[0, 0], [0, 1], [1, 0], [1, 1]])
    1.0
    """
    tokens = _tokens(messages, meanings, eos)
    row, symbol, count = count_pairs(tokens.row, tokens.symbol)
    return _mean_gap(tokens, row, symbol, count, "symbol's count")


class _Tokens(NamedTuple):
    # Of each distinct row:
    weight: Labels
    meaning: Labels
    # Of each distinct meaning:
    attributes: Labels
    # Of each symbol in those rows:
    row: Labels
    position: Labels
    symbol: Labels


def _tokens(messages: Column, meanings: Column, eos: Hashable | None) -> _Tokens:
    said, meant = code(messages, eos), code(meanings)
    message, meaning, weight = count_pairs(said.labels, meant.labels)
    table = attributes(meant.distinct)
    if table.shape[1] < 2:
        raise UndefinedError(f"it needs two attributes, and the meanings have {table.shape[1]}")
    distinct = sequences(said.distinct)
    symbols = label(chain.from_iterable(distinct)).labels
    if not len(symbols):
        raise UndefinedError("every message is empty")
    sizes = np.array(list(map(len, distinct)))
    lengths = sizes[message]
    row = np.repeat(np.arange(len(message)), lengths)
    position = np.arange(len(row)) - (lengths.cumsum() - lengths)[row]
    symbol = symbols[(sizes.cumsum() - sizes)[message][row] + position]
    return _Tokens(weight, meaning, table, row, position, symbol)


def _mean_gap(tokens: _Tokens, row: Labels, part: Labels, value: Labels, parts_are: str) -> float:
    """`part` has `value` in `row`, and is blank in rows that do not list it.

    Blanks are counted by subtraction, so a large vocabulary costs no more than its tokens.
    """
    total, weight = tokens.weight.sum(), tokens.weight[row]
    states, state = np.unique(part * (value.max() + 1) + value, return_inverse=True)
    part_of_state = states // (value.max() + 1)

    def entropies(attribute: Labels) -> tuple[Floats, float]:
        """Of each part together with the attribute, and of the attribute alone."""
        margin = np.bincount(attribute, tokens.weight)
        alone = entropy_terms(margin / total)
        owner, level, counts = _sum_pairs(state, attribute[row], weight)
        filled = np.bincount(part_of_state[owner], entropy_terms(counts / total))
        owner, level, counts = _sum_pairs(part_of_state[owner], level, counts)
        blank = np.bincount(owner, entropy_terms((margin[level] - counts) / total) - alone[level])
        return filled + blank + alone.sum(), float(alone.sum())

    own = entropies(np.zeros_like(tokens.meaning))[0]
    varies = own > 0
    if not varies.any():
        raise UndefinedError(f"every {parts_are} is the same in all messages")
    joints = (entropies(column[tokens.meaning]) for column in tokens.attributes.T)
    second, first = np.sort([own + alone - joint for joint, alone in joints], axis=0)[-2:]
    return round(float(np.mean((first - second)[varies] / own[varies])), 12)


def _sum_pairs(
    first: Labels, second: Labels, weights: Labels | Floats
) -> tuple[Labels, Labels, Floats]:
    base = second.max() + 1
    keys = first * base + second
    if keys.max() < 4 * len(keys):  # few enough to count without sorting
        sums = np.bincount(keys, weights)
        pairs = np.flatnonzero(sums)
        return pairs // base, pairs % base, sums[pairs].astype(float)
    pairs, index = np.unique(keys, return_inverse=True)
    return pairs // base, pairs % base, np.bincount(index, weights).astype(float)
