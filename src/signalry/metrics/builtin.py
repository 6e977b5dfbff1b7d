"""Moved."""

from signalry.metrics.metric import BUILT_IN

__all__ = ["BUILT_IN"]
