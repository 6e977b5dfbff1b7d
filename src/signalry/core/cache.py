"""Where downloads and computed features are kept between runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from signalry.core.errors import SignalryError


def cache_folder() -> Path:
    """The folder in SIGNALRY_CACHE, or else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("SIGNALRY_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("signalry", appauthor=False)


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """Locks a folder of the cache, so that only one process writes it at a time."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(folder.name + ".lock")):
            yield
    except OSError as error:
        raise SignalryError(
            f"cannot write {folder}: {error.strerror}; set SIGNALRY_CACHE to another folder"
        ) from error
