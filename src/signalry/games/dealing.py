"""Moved."""

from signalry.games.game import Dealer

__all__ = ["Dealer"]
