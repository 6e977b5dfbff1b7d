"""Moved."""

from signalry.agents.emergent.pair import EmergentAgent

__all__ = ["EmergentAgent"]
