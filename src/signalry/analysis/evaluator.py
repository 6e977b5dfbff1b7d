"""Moved."""

from signalry.analysis.evaluation import Evaluator

__all__ = ["Evaluator"]
