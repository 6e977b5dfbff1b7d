"""The features that symbols are associated with, and what a listener picks for a message."""

from pydantic import BaseModel


class Association(BaseModel):
    symbol: int | str
    position: int | None
    """Where the association is strongest, from 1; None means anywhere in the message."""
    strength: float
    """The phi coefficient: 0 if symbol and feature are unrelated, 1 if always together."""
    with_feature: float
    without_feature: float
    """The shares of messages that hold the symbol there, with the feature and without it."""


class Entry(BaseModel):
    feature: str
    """Such as "red", "not red" or "or"."""
    kind: str
    """Such as "colour" or "operator"."""
    messages: int
    symbols: list[Association]
    """Those that are commoner with the feature than without it, strongest first."""


class Lexicon(BaseModel):
    messages: int
    entries: list[Entry]
    undefined: dict[str, str]
    """The reason for each feature that has no entry."""


class Interpretation(BaseModel):
    message: list[int]
    picks: dict[str, float]
    """For each kind of object, the share of its images that the student picks; highest first."""
    images: int
    said_for: dict[str, int]
    """How often the teacher sent this very message for each concept, in the run's corpus."""
