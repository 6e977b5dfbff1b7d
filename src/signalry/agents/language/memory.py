"""Moved."""

from signalry.agents.language.player import evidence, names_to_try, shortest_understood

__all__ = ["evidence", "names_to_try", "shortest_understood"]
