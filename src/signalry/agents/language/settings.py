"""Settings of language agents. Defaults are Gul & Artzi's."""

from typing import Literal

from pydantic import Field

from signalry.core import Settings


class SamplingSettings(Settings):
    candidates: int = Field(default=10, ge=1, le=256)
    """Number of utterances to sample. The one with the best score is sent."""
    temperature: float = Field(default=0.7, ge=0.01, le=1e30)
    """Sampling temperature. Candidates are always scored at temperature 1."""
    top_k: int = Field(default=50, ge=1)
    """Sample only from this many of the likeliest tokens."""
    max_tokens: int = Field(default=30, ge=1, le=256)
    """Maximum length of a sampled utterance, in tokens."""
    sets: int = Field(default=16, ge=1, le=1024)
    """In games of sets, how many candidate sets a listener reranks under joint inference."""


class LoraSettings(Settings):
    rank: int = Field(default=16, ge=1, le=1024)
    """Rank of a vision-language model's LoRA adapters."""
    alpha: float = Field(default=8.0, gt=0)
    """Adapters are scaled by alpha / rank."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout on the adapters' input."""
    vision: bool = True
    """Adapt the vision side's linear layers too. If not, image features are computed once."""
    layers: int = Field(default=0, ge=0, le=1024)
    """Adapt only this many of the language model's last layers; 0 is all."""
    all_linear: bool = False
    """Adapt every linear map of those layers, not only the query, key and value."""
    gaussian: bool = False
    """Draw each adapter's A from a Gaussian with a standard deviation of 1 / rank."""


class VisionSettings(Settings):
    """How a vision-language agent is shown its boards."""

    image_size: int = Field(default=0, ge=0, le=4096)
    """Side of an image in pixels, up to the model's own, which is what 0 gives."""
    pooled: bool = False
    """Average each image's tokens into one."""
    close_up: bool = False
    """Show items as people see them in live play, which on ShapeWorld is cropped to the shape."""
    prompts: Literal["plain", "instructed", "literal"] = "plain"
    """Instructed prompts open with each role's task. Literal ones leave out the board."""
    boards_at_once: int = Field(default=1, ge=1, le=64)
    """Boards in one pass through the model. More are faster if boards have few tokens."""


class CompactSettings(Settings):
    size: int = Field(default=64, ge=1, le=4096)
    """Size of the embedding space that the compact agent's images and words share."""
    dropout: float = Field(default=0.3, ge=0, lt=1)
    """Dropout on the compact agent's image features and word vectors."""
    pieces: int = Field(default=0, ge=0, le=2**18)
    """Vectors that its listener learns for hashed words, parts of words and pairs of words."""


class MemorySettings(Settings):
    recognition: float = Field(default=25.0, ge=0, le=1000)
    """Nats that an item gains when this pair has used all of a description's words for it."""
    contrast: float = Field(default=15.0, ge=0, le=1000)
    """Nats that an item loses for having a name, until some target has come a second time."""
    confidence: float = Field(default=0.9, gt=0, le=1)
    """A speaker shortens a name if its own listener would then be this likely to be right."""


class JointSettings(Settings):
    listening: float = Field(default=0.5, ge=0, le=1)
    """Lambda when listening: the listener's weight, where the speaker's is 1 - lambda."""
    speaking: float = Field(default=1.0, ge=0, le=1)
    """Lambda when speaking: the listener's weight in reranking the sampled utterances."""
    choose: bool = False
    """Tune both lambdas in each round, on the validation trials."""
