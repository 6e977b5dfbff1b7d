"""Moved."""

from signalry.agents.partners.recalling import FittedListener

__all__ = ["FittedListener"]
