"""Moved."""

from signalry.core.files import cache_folder, filling

__all__ = ["cache_folder", "filling"]
