"""Moved."""

from signalry.agents.language.agent import Family, Model

__all__ = ["Family", "Model"]
