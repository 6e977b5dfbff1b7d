"""Moved."""

from signalry.learning.feedback import Example, Examples, examples_from

__all__ = ["Example", "Examples", "examples_from"]
