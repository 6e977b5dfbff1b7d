"""The base of folders, under its earlier name."""

from signalry.experiments.folders import C, ExperimentFolder, Work

__all__ = ["C", "ExperimentFolder", "Work"]
