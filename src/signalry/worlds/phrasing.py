"""Moved."""

from signalry.worlds.dataset import Phrasing

__all__ = ["Phrasing"]
