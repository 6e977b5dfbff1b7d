"""Data sets that Signalry can download."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from signalry.core import SignalryError, showing_progress

# By name, the module that has its TERMS and its function fetch_NAME.
DATA_SETS = {
    "kilogram": "signalry.worlds.tangrams.download",
    "birds": "signalry.worlds.birds.download",
}


def fetch(name: str, *, progress: bool = False) -> Path:
    """Downloads and verifies a data set, unless it is in the cache; returns its folder."""
    with showing_progress(progress):
        return Path(getattr(_module(name), f"fetch_{name.lower()}")())


def terms(name: str) -> str:
    """The data set's authors and its terms of use."""
    return str(_module(name).TERMS)


def _module(name: str) -> ModuleType:
    if name.lower() not in DATA_SETS:
        known = " and ".join(map(repr, DATA_SETS))
        raise SignalryError(f"there is no data set {name!r:.60} to fetch; there are {known}")
    return import_module(DATA_SETS[name.lower()])
