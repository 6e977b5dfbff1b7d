"""Moved."""

from signalry.worlds.downloads import KILOGRAM_TERMS as TERMS
from signalry.worlds.downloads import cached_kilogram, fetch_kilogram

__all__ = ["TERMS", "cached_kilogram", "fetch_kilogram"]
