"""Moved."""

from signalry.worlds.inputs.pretrained import Backbone

__all__ = ["Backbone"]
