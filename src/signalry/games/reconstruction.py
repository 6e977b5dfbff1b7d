"""Moved."""

from signalry.games.builtin import ReconstructionGame

__all__ = ["ReconstructionGame"]
