"""The old home of `LazyImages`."""

from signalry.worlds.inputs.sources import LazyImages

__all__ = ["LazyImages"]
