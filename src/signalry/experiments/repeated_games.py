"""Moved."""

from signalry.experiments.analyze import analyze_games, holds_games

__all__ = ["analyze_games", "holds_games"]
