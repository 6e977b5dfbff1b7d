"""Distances between concepts, for any world. They need no torch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist


def between_formulas(words: Sequence[Sequence[str]]) -> NDArray[np.float64]:
    """Word-level Levenshtein distances, each divided by the two formulas' mean length."""
    lengths = np.array(list(map(len, words)))
    edits = cdist(words, words, scorer=Levenshtein.distance)
    return np.asarray(2 * edits / (lengths[:, None] + lengths), np.float64)


def hausdorff(
    nearest: NDArray[np.generic], members: Sequence[NDArray[np.intp | np.bool_]]
) -> NDArray[np.float64]:
    """Hausdorff distances. `nearest` is (sets, objects): each object's distance to each set."""
    one_way = np.array([nearest[:, own].max(1) for own in members], np.float64)
    return np.asarray(np.maximum(one_way, one_way.T))
