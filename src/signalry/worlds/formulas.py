"""What worlds share that needs no torch: drawing lots for a split, and comparing formulas."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist


def by_lot(names: Iterable[str], split_seed: int) -> list[str]:
    """In a random order. Hashing keeps it the same in every environment."""

    def lot(name: str) -> bytes:
        return hashlib.sha256(f"{split_seed} {name}".encode(errors="replace")).digest()

    return sorted(names, key=lot)


def between_formulas(words: Sequence[Sequence[str]]) -> NDArray[np.float64]:
    """Levenshtein over their words, over the mean of their lengths."""
    lengths = np.array(list(map(len, words)))
    edits = cdist(words, words, scorer=Levenshtein.distance)
    return np.asarray(2 * edits / (lengths[:, None] + lengths), np.float64)
