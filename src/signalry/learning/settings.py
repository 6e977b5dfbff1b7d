"""Settings of the two training loops."""

from typing import Literal

from pydantic import Field

from signalry.core import Settings


class TrainingSettings(Settings):
    """Defaults are Mu & Goodman's."""

    batch: int = Field(default=32, ge=2, le=65_536)
    """Batch size: games in one forward pass, over which batch norm is computed."""
    passes: int = Field(default=4, ge=1, le=1024)
    """Gradient accumulation: forward passes in each optimiser step."""
    pool: int = Field(default=0, ge=0, le=1024)
    """Images of each kind or class that a batch's games share; 0 turns sharing off."""
    hide_held_out: bool = False
    """In the ref game, never show held-out objects in training, even as distractors."""
    learning_rate: float = Field(default=1e-4, gt=0, le=1e30)
    """Adam's learning rate."""
    teacher_learning_rate: float | None = Field(default=None, gt=0, le=1e30)
    """The teacher's learning rate, if it is not `learning_rate`."""
    student_learning_rate: float | None = Field(default=None, gt=0, le=1e30)
    """The student's learning rate, if it is not `learning_rate`."""
    muon_rate: float = Field(default=0.0, ge=0, le=1e6)
    """If above 0, Muon trains the encoders' matrices, at this multiple of the learning rate."""
    weight_decay: float = Field(default=0.0, ge=0, le=1e6)
    """Decoupled weight decay on the weights that Adam trains."""
    warmup: float = Field(default=0.0, ge=0, le=1)
    """Fraction of the steps, at the start, over which the learning rate rises from zero."""
    cooldown: float = Field(default=0.0, ge=0, le=1)
    """Fraction of the steps, at the end, over which the learning rate falls to zero."""
    clip: float = Field(default=100.0, gt=0)
    """Gradients are clipped to this norm."""
    student_loss: Literal["cross-entropy", "impatient", "reinforce"] = "cross-entropy"
    """Cross-entropy at the message's end, its mean after each symbol, or a sampled pick's miss."""
    student_entropy_bonus: float = Field(default=0.0, ge=0)
    """Weight of the entropy bonus on the pick of a student that learns by REINFORCE."""
    teacher_loss: float = Field(default=0.0, ge=0)
    """Weight of the teacher's loss for classifying its own board."""
    neighbour_loss: float = Field(default=0.0, ge=0)
    """Weight of each agent's loss for classifying each image from the others on its own board."""
    simplicity: float = Field(default=0.0, ge=0)
    """Weight of the L1 penalty on the rule by which a lexical teacher classifies its board."""
    new_student_every: int = Field(default=0, ge=0)
    """Reset a student every this many steps; 0 is never."""
    new_teacher_every: int = Field(default=0, ge=0)
    """Replace a teacher every this many steps by a new one that imitates it; 0 is never."""
    imitation_steps: int = Field(default=100, ge=0, le=10**6)
    """Updates in which a new teacher imitates the old one: iterated learning's bottleneck."""
    student_warmup: int = Field(default=0, ge=0)
    """Steps after each student reset in which teachers are frozen, and only students learn."""


class FeedbackSettings(Settings):
    """Defaults are Gul & Artzi's."""

    batch: int = Field(default=32, ge=1, le=65_536)
    """Batch size: each update has this many listening examples, and as many speaking ones."""
    learning_rate: float = Field(default=1e-4, gt=0, le=1e30)
    """AdamW's learning rate."""
    cosine_updates: int = Field(default=0, ge=0)
    """The learning rate falls to zero along a cosine over this many updates; 0 keeps it level."""
    weight_decay: float = Field(default=0.1, ge=0)
    """AdamW's weight decay."""
    clip: float = Field(default=1.0, gt=0)
    """Gradients are clipped to this norm."""
    epochs: int = Field(default=15, ge=1, le=10_000)
    """Maximum number of epochs. An epoch is one pass over the role with more examples."""
    least_updates: int = Field(default=1, ge=1, le=10**6)
    """Minimum number of updates in an epoch, however few examples there are."""
    by_board: bool = False
    """Put a board's examples, up to ten of each role, in one update and under one shuffle."""
    average: bool = False
    """End each epoch with an average of the weights over its updates, later ones counting more."""
    patience: int = Field(default=5, ge=1)
    """Epochs without better validation comprehension, after which training stops."""
    joint_validation: bool = False
    """In systems with joint inference, the joint listener's accuracy picks the epoch."""
    speaking_weight: float = Field(default=1.0, gt=0, le=1e6)
    """Weight of the speaking loss, where the listening loss has 1."""
    largest_weight: float = Field(default=5.0, gt=0)
    """A failed trial's importance weight is clipped to this value."""
    max_tokens: int = Field(default=40, ge=1)
    """Utterances with more tokens than this are left out of training."""
