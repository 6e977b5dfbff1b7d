"""Moved."""

from signalry.agents.language.compact import CompactFamily, _ProjectedVectors, spelling_vectors

__all__ = ["CompactFamily", "_ProjectedVectors", "spelling_vectors"]
