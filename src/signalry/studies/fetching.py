"""Data sets that Signalry can download."""

from pathlib import Path

from signalry.errors import SignalryError


def fetch(name: str, *, progress: bool = False) -> Path:
    """Downloads and verifies a data set, unless it is in the cache; returns its folder."""
    if name.lower() != "kilogram":
        raise SignalryError(f"there is no data set {name!r:.60} to fetch; there is 'kilogram'")
    from signalry.worlds.tangrams.download import fetch_kilogram

    return fetch_kilogram(progress=progress)
