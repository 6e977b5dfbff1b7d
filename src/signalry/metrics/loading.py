"""Moved."""

from signalry.metrics.metric import load_metrics

__all__ = ["load_metrics"]
