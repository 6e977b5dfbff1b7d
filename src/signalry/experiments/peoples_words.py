"""Moved."""

from signalry.experiments.players import check_may_hear

__all__ = ["check_may_hear"]
