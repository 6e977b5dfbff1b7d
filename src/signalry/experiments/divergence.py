"""Moved."""

from signalry.experiments.config import explaining_divergence

__all__ = ["explaining_divergence"]
