"""Settings of the two training loops."""

from pydantic import Field

from signalry.core import Settings


class TrainingSettings(Settings):
    """Defaults are Mu & Goodman's."""

    batch: int = Field(default=32, ge=2, le=65_536)
    """Games in one pass, and so in one batch norm."""
    passes: int = Field(default=4, ge=1, le=1024)
    """Passes whose gradients make one step."""
    pool: int = Field(default=0, ge=0, le=1024)
    """Fresh images of each kind that a pass's games share; 0 gives every game its own."""
    hide_held_out: bool = False
    """In the drawn ref game, keep held-out objects out of the distractors too."""
    learning_rate: float = Field(default=1e-4, gt=0, le=1e30)
    """Of Adam."""
    warmup: float = Field(default=0.0, ge=0, le=1)
    """Share of the steps over which the learning rate rises from zero."""
    cooldown: float = Field(default=0.0, ge=0, le=1)
    """Share of the steps over which it falls to zero."""
    clip: float = Field(default=100.0, gt=0)
    """Largest gradient norm."""
    teacher_loss: float = Field(default=0.0, ge=0)
    """Weight of the teacher's loss for classifying its own board."""
    simplicity: float = Field(default=0.0, ge=0)
    """Cost of the absolute weights in a lexical teacher's rule for its own board."""
    new_student_every: int = Field(default=0, ge=0)
    """Steps after which a student is reset; 0 is never."""
    new_teacher_every: int = Field(default=0, ge=0)
    """Steps after which a new teacher imitates one and takes its place; 0 is never."""
    imitation_steps: int = Field(default=100, ge=0, le=10**6)
    """Updates in which a new teacher imitates the old one: iterated learning's bottleneck."""


class FeedbackSettings(Settings):
    """Defaults are Gul & Artzi's."""

    batch: int = Field(default=32, ge=1, le=65_536)
    """Listening examples in an update, and speaking examples too."""
    learning_rate: float = Field(default=1e-4, gt=0, le=1e30)
    """Of AdamW."""
    weight_decay: float = Field(default=0.1, ge=0)
    """Of AdamW."""
    clip: float = Field(default=1.0, gt=0)
    """Largest gradient norm."""
    epochs: int = Field(default=15, ge=1, le=10_000)
    """At most; an epoch passes once over the larger role's examples."""
    least_updates: int = Field(default=1, ge=1, le=10**6)
    """In an epoch, however few examples there are."""
    average: bool = False
    """End each epoch on the mean of its weights, the later counting more."""
    patience: int = Field(default=5, ge=1)
    """Epochs without better validation comprehension, after which training stops."""
    largest_weight: float = Field(default=5.0, gt=0)
    """The clip on a failure's importance weight."""
    max_tokens: int = Field(default=40, ge=1)
    """Longer utterances are not learned from."""
