"""Moved."""

from signalry.report.sweep import _mean

__all__ = ["_mean"]
