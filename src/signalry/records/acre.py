"""Moved."""

from signalry.records.probes import (
    FILE,
    FORMAT,
    SPEAKERS,
    Acre,
    ConceptScores,
    Scores,
    read_acre,
    write_acre,
)

__all__ = [
    "FILE",
    "FORMAT",
    "SPEAKERS",
    "Acre",
    "ConceptScores",
    "Scores",
    "read_acre",
    "write_acre",
]
