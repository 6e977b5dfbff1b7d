"""Where downloads and computed features are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """SIGNALRY_CACHE, or else the user's cache. It may not exist yet."""
    chosen = os.environ.get("SIGNALRY_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("signalry", appauthor=False)
