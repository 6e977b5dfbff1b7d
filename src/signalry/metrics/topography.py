"""Topographic similarity: do similar meanings get similar messages?"""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from signalry.metrics.labels import UndefinedError, count_pairs, label

Floats = NDArray[np.float64]
_PAIRS_PER_BLOCK = 2**19


def topsim(
    messages: Sequence[Sequence[Hashable]], meanings: Sequence[int], distances: Floats
) -> float:
    """Spearman's rho, from -1 to 1, between message and meaning distance over all pairs of rows.

    `meanings` index the symmetric matrix `distances`. Message distance is Levenshtein over
    the mean of the two lengths. Both take few values, so the exact result follows from
    their joint histogram, which is filled block by block in constant memory.

    >>> topsim(["ab", "ac", "dc"], [0, 1, 2], np.array([[0, 1, 2], [1, 0, 1], [2, 1, 0]]))
    1.0
    """
    if len(messages) < 3:
        raise UndefinedError("it needs at least three messages")
    message_labels, distinct = label(map(tuple, messages))
    message, meaning, weights = count_pairs(message_labels, np.asarray(meanings))
    texts = _as_text([distinct[index] for index in message])
    lengths = np.array([len(text) for text in texts])

    # A message distance is coded by its edit count and the sum of the two lengths.
    sums = 2 * int(lengths.max()) + 1
    edits, total = np.divmod(np.arange((lengths.max() + 1) * sums), sums)
    message_values = 2 * edits / np.maximum(total, 1)
    meaning_values, levels = np.unique(distances, return_inverse=True)
    offsets = levels.reshape(distances.shape) * len(message_values)

    histogram = np.zeros(len(meaning_values) * len(message_values))
    block = max(1, _PAIRS_PER_BLOCK // len(texts))
    for start in range(0, len(texts), block):
        rows = slice(start, start + block)
        codes = offsets[meaning[rows]][:, meaning[start:]]
        codes += sums * cdist(texts[rows], texts[start:], scorer=Levenshtein.distance)
        codes += lengths[rows, None] + lengths[start:]
        pairs = np.outer(weights[rows].astype(float), weights[start:])
        own = len(pairs)
        pairs[:, :own] = np.triu(pairs[:, :own], 1) + np.diag(weights[rows] - 1) * weights[rows] / 2
        histogram += np.bincount(codes.ravel(), pairs.ravel(), len(histogram))
    joint = histogram.reshape(len(meaning_values), -1)

    meaning_ranks = _standard_ranks(meaning_values, joint.sum(1), "meanings")
    message_ranks = _standard_ranks(message_values, joint.sum(0), "messages")
    return round(float(meaning_ranks @ joint @ message_ranks), 12)


def _as_text(messages: Sequence[Sequence[Hashable]]) -> list[str]:
    """One character for each symbol, which is what rapidfuzz compares fastest."""
    letters: dict[Hashable, str] = {}
    return ["".join(letters.setdefault(s, chr(len(letters))) for s in row) for row in messages]


def _standard_ranks(values: Floats, counts: Floats, of: str) -> Floats:
    """Average ranks of `values`, centred and scaled to unit length under `counts`."""
    level = np.unique(values, return_inverse=True)[1]
    ties = np.bincount(level, counts)
    if np.count_nonzero(ties) < 2:
        raise UndefinedError(f"all pairs of {of} are equally far apart")
    ranks = (ties.cumsum() - ties / 2 - ties.sum() / 2)[level]
    return np.asarray(ranks / np.sqrt(counts @ ranks**2))
