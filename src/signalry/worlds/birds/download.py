"""Moved."""

from signalry.worlds.downloads import BIRDS_TERMS as TERMS
from signalry.worlds.downloads import fetch_birds

__all__ = ["TERMS", "fetch_birds"]
