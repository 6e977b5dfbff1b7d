"""Moved."""

from signalry.games.play import Games, deal_games, play_games

__all__ = ["Games", "deal_games", "play_games"]
