"""Moved."""

from signalry.experiments.studies.partners import SimulatedPartners

__all__ = ["SimulatedPartners"]
