"""Data sets that Signalry can download."""

from pathlib import Path

from signalry.errors import SignalryError
from signalry.studies.progress import watcher


def fetch(name: str, *, progress: bool = False) -> Path:
    """Downloads and verifies a data set, unless it is in the cache; returns its folder."""
    if name.lower() == "birds":
        from signalry.worlds.items.birds_download import fetch_birds

        return fetch_birds(watcher(shown=progress))
    if name.lower() == "kilogram":
        from signalry.worlds.tangrams.download import fetch_kilogram

        return fetch_kilogram(watcher(shown=progress))
    raise SignalryError(
        f"there is no data set {name!r:.60} to fetch; there are 'kilogram' and 'birds'"
    )


def terms(name: str) -> str:
    """Whose work a data set is, and how it may be used."""
    from signalry.worlds.items import birds_download
    from signalry.worlds.tangrams import download

    return birds_download.TERMS if name.lower() == "birds" else download.TERMS
