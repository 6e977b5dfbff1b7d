"""The old name of the ref game's class."""

from signalry.games.reference import ReferenceGame as OneTarget

__all__ = ["OneTarget"]
