"""Moved."""

from signalry.core.code import import_paths, pack, unpack

__all__ = ["import_paths", "pack", "unpack"]
