"""Settings of language agents. Defaults are Gul & Artzi's."""

from pydantic import Field

from signalry.core import Settings


class SamplingSettings(Settings):
    candidates: int = Field(default=10, ge=1, le=256)
    """Utterances drawn, of which the best is said."""
    temperature: float = Field(default=0.7, ge=0.01)
    """Of drawing; scores are always at temperature 1."""
    top_k: int = Field(default=50, ge=1)
    """Only this many of the likeliest tokens can be drawn."""
    max_tokens: int = Field(default=30, ge=1, le=256)
    """Longest utterance drawn."""
    sets: int = Field(default=16, ge=1, le=1024)
    """In games of sets, how many of its likeliest a joint listener weighs."""


class LoraSettings(Settings):
    rank: int = Field(default=16, ge=1, le=1024)
    """Of a vision-language model's adapters."""
    alpha: float = Field(default=8.0, gt=0)
    """Adapters are scaled by alpha / rank."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """On the adapters' input."""
    vision: bool = True
    """Adapt the vision side's linear layers too. If not, image features are computed once."""


class CompactSettings(Settings):
    size: int = Field(default=64, ge=1, le=4096)
    """Of the space that the compact agent's images and words share."""
    dropout: float = Field(default=0.3, ge=0, lt=1)
    """On its image features and word vectors."""


class JointSettings(Settings):
    listening: float = Field(default=0.5, ge=0, le=1)
    """Lambda, the listener's weight, when listening."""
    speaking: float = Field(default=1.0, ge=0, le=1)
    """Lambda when speaking."""
    choose: bool = False
    """Choose both lambdas anew each round, on held-out trials."""
