"""Moved."""

from signalry.learning.hooks import Batch, Objective, own_objective

__all__ = ["Batch", "Objective", "own_objective"]
