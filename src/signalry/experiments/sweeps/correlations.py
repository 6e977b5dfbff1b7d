"""Moved."""

from signalry.experiments.sweeps.trends import correlation, correlations

__all__ = ["correlation", "correlations"]
