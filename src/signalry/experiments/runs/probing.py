"""Moved."""

from signalry.experiments.runs.testing import ExampleGame, run_examples

__all__ = ["ExampleGame", "run_examples"]
