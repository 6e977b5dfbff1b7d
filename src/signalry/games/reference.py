"""Moved."""

from signalry.games.builtin import ReferenceGame, SetGame

__all__ = ["ReferenceGame", "SetGame"]
