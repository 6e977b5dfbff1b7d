"""Moved."""

from signalry.worlds.batches import DifferentKinds, GivenBoards

__all__ = ["DifferentKinds", "GivenBoards"]
