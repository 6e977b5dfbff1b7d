"""Moved."""

from signalry.agents.hosted.endpoint import key_variable

__all__ = ["key_variable"]
