"""Moved."""

from signalry.records.probes import Association, Entry, Interpretation, Lexicon

__all__ = ["Association", "Entry", "Interpretation", "Lexicon"]
