"""The figures that describe a pair of agents. None means undefined: see `undefined`."""

from pydantic import BaseModel


class Accuracy(BaseModel):
    """Fractions, over games with seen concepts, with held-out ones, and over all played."""

    seen: float | None
    unseen: float | None
    all: float | None


class Evaluation(BaseModel):
    game: str
    accuracy: Accuracy
    accuracy_by_type: dict[str, Accuracy]
    entropy: float | None
    """H(M|C), in nats."""
    ami: float | None
    topsim: dict[str, float | None]
    """On held-out concepts, for each distance between concepts."""
    games: int
    """How many games the accuracies rest on."""
    messages: int
    """How many messages the language figures rest on."""
    undefined: dict[str, str]
    """The reason for each figure that is None, by its dotted name."""
