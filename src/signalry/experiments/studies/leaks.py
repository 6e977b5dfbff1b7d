"""Moved."""

from signalry.experiments.studies.pairs import pair_hashes, testable

__all__ = ["pair_hashes", "testable"]
