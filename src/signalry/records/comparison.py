"""Moved."""

from signalry.records.figures import Comparison, Difference, p_text

__all__ = ["Comparison", "Difference", "p_text"]
