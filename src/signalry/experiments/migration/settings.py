"""Moved."""

from signalry.experiments.migration import as_recipes_give_them, has_another_split

__all__ = ["as_recipes_give_them", "has_another_split"]
