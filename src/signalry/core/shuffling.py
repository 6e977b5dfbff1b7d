"""A random order that needs no torch, for splits."""

import hashlib
from collections.abc import Iterable


def hashed_order(names: Iterable[str], split_seed: int) -> list[str]:
    """Shuffles the names. Hashing keeps the order the same in every environment."""

    def key(name: str) -> bytes:
        return hashlib.sha256(f"{split_seed} {name}".encode(errors="replace")).digest()

    return sorted(names, key=key)
