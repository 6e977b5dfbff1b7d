"""The two roles of every game."""

from typing import Protocol, TypeVar

import torch
from torch import Tensor

Boards = TypeVar("Boards", contravariant=True)
Said = TypeVar("Said", covariant=True)
Heard = TypeVar("Heard", contravariant=True)


class Speaker(Protocol[Boards, Said]):
    def speak(self, boards: Boards, targets: Tensor, rng: torch.Generator) -> Said:
        """One message for each board, about its (games, places) boolean targets."""


class Listener(Protocol[Boards, Heard]):
    def listen(self, boards: Boards, messages: Heard, rng: torch.Generator) -> Tensor:
        """A (games, places) score for how likely each place is to hold a target."""
