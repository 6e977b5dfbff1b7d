"""Settings of the channel and the agents. Defaults are Mu & Goodman's."""

from typing import Literal

from pydantic import Field

from signalry.settings import Settings


class ChannelSettings(Settings):
    kind: Literal["gumbel", "reinforce", "continuous", "none"] = "gumbel"
    """How messages cross: two estimators for symbols, and two controls."""
    vocabulary: int = Field(default=14, ge=1, le=4096)
    """Real symbols; the end mark is not counted."""
    length: int = Field(default=5, ge=1, le=64)
    """Most symbols in a message; the end mark is not counted."""
    temperature: float = Field(default=1.0, gt=0)
    """Of the Gumbel-softmax gradient. It does not change which symbols are sent."""
    exploration: float = Field(default=0.1, ge=0, lt=1)
    """Share of uniform noise in the teacher's distribution, in training only."""
    entropy_bonus: float = Field(default=0.01, ge=0)
    """Under REINFORCE, the reward for each nat of entropy per symbol."""

    @property
    def discrete(self) -> bool:
        return self.kind in ("gumbel", "reinforce")


class AgentSettings(Settings):
    encoder: Literal["conv4", "glance"] = "conv4"
    """Four convolutional blocks, or a small network on a crop around the ink."""
    teacher: Literal["gru", "parallel"] = "gru"
    """Writes one symbol after another, or all at once."""
    student: Literal["gru", "sum"] = "gru"
    """Reads one symbol after another, or sums a vector for each position and symbol."""
    hidden: int = Field(default=1024, ge=1, le=8192)
    """Size of the teacher's state and of each GRU."""
    embedding: int = Field(default=500, ge=1, le=8192)
    """Size of a GRU's symbol embeddings."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """On the teacher's prototypes and the student's image features."""
    normalise_state: bool = False
    """Batch norm on the teacher's state."""
