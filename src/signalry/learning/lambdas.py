"""Moved."""

from signalry.learning.feedback import choose_lambdas

__all__ = ["choose_lambdas"]
