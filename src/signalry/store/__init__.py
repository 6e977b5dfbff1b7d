"""A study's trials, in a database."""

from signalry.store.trials import TrialStore

__all__ = ["TrialStore"]
