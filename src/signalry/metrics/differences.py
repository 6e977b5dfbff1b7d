"""Moved."""

from signalry.metrics.intervals import difference

__all__ = ["difference"]
