"""Moved."""

from signalry.metrics.usage import Ranked, by_rank

__all__ = ["Ranked", "by_rank"]
