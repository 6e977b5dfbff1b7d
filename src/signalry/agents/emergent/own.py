"""The bases of users' own encoders and agents."""

from collections.abc import Callable
from typing import ClassVar

from torch import Tensor, nn


class Encoder(nn.Module):
    """Turns items into features. Each agent has one of its own.

    `shape` is that of one input: (3, side, side) for pixels from 0 to 1, or (size,) for a vector.
    """

    image_size: ClassVar[int | None] = None
    """The side of the images that it wants. If None, images come as the backbone's features."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()

    def forward(self, inputs: Tensor) -> Tensor:
        """From (items, *shape) to (items, features)."""
        raise NotImplementedError


class _Agent(nn.Module):
    def __init__(self, features: int, symbols: int, length: int) -> None:
        """`symbols` counts the end mark, which is symbol 0."""
        super().__init__()


class Teacher(_Agent):
    def forward(
        self, boards: Tensor, targets: Tensor, send: Callable[[Tensor], Tensor]
    ) -> Tensor | None:
        """Speaks of (games, places, features) boards with (games, places) boolean targets.

        `send` takes (games, positions, symbols) logits, and returns the one-hot symbols that it
        sent. Call it once or several times, for `length` positions in all. If the teacher
        returns (games, places) scores for its own board, `training.teacher_loss` trains them.
        """
        raise NotImplementedError


class Student(_Agent):
    def forward(self, boards: Tensor, messages: Tensor) -> Tensor:
        """(games, places) scores for (games, places, features) boards; above 0 is a pick.

        `messages` is (games, length, symbols): one-hot, and zero after the end mark.
        """
        raise NotImplementedError
