"""Moved."""

from signalry.agents.encoders.networks import image_side, new_encoder

__all__ = ["image_side", "new_encoder"]
