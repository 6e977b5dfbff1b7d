"""Data sets that Signalry can download."""

from collections.abc import Callable
from pathlib import Path

from signalry.core import SignalryError, showing_progress


def fetch(name: str, *, progress: bool = False) -> Path:
    """Downloads and verifies a data set, unless it is in the cache; returns its folder."""
    from signalry.worlds.birds.download import fetch_birds
    from signalry.worlds.tangrams.download import fetch_kilogram

    fetchers: dict[str, Callable[[], Path]] = {"birds": fetch_birds, "kilogram": fetch_kilogram}
    if name.lower() not in fetchers:
        raise SignalryError(
            f"there is no data set {name!r:.60} to fetch; there are 'kilogram' and 'birds'"
        )
    with showing_progress(progress):
        return fetchers[name.lower()]()


def terms(name: str) -> str:
    """The data set's authors and its terms of use."""
    from signalry.worlds.birds import download as birds_download
    from signalry.worlds.tangrams import download

    return birds_download.TERMS if name.lower() == "birds" else download.TERMS
