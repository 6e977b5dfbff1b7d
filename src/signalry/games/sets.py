"""The old home of `SetGame`."""

from signalry.games.reference import SetGame

__all__ = ["SetGame"]
