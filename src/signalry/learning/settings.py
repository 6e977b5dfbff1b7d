"""Settings of end-to-end learning. Defaults are Mu & Goodman's."""

from pydantic import Field

from signalry.settings import Settings


class TrainingSettings(Settings):
    batch: int = Field(default=32, ge=2, le=65_536)
    """Games in one pass, and so in one batch norm."""
    passes: int = Field(default=4, ge=1, le=1024)
    """Passes whose gradients make one step."""
    pool: int = Field(default=0, ge=0, le=1024)
    """Fresh images of each kind that a pass's games share; 0 gives every game its own."""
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
