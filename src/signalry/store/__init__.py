"""A study's trials, players and rounds, in databases."""

from signalry.store.live import LiveStore
from signalry.store.trials import TrialStore

__all__ = ["LiveStore", "TrialStore"]
