"""Moved."""

from signalry.records.trial import ANSWERED, COUNTED, Accuracy, Share, Tally

__all__ = ["ANSWERED", "COUNTED", "Accuracy", "Share", "Tally"]
