"""Moved."""

from signalry.experiments.folders import complete_results

__all__ = ["complete_results"]
