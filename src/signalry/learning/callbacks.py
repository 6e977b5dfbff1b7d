"""Moved."""

from signalry.learning.hooks import Callback, State, own_callbacks

__all__ = ["Callback", "State", "own_callbacks"]
