"""Moved."""

from signalry.analysis.conventions import PARTNERS, measure_games

__all__ = ["PARTNERS", "measure_games"]
