"""What joint inference and learning need from a model that plays both roles."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from signalry.agents.language.player import Board
from signalry.agents.language.settings import SamplingSettings


class Model(Protocol):
    """Queries come grouped by board, K to each, so that a board is encoded once.

    The boards of one call are equally large. Log-probabilities are at temperature 1, are
    returned on the CPU, and carry gradients unless the caller has turned those off. Targets
    are sets: boolean rows over a board's places. In training mode, calls may share their work
    until the next backward pass, so that pass must cover them all.
    """

    @property
    def many_picks(self) -> bool:
        """Whether it plays games of sets. If not, every set holds one place."""

    @property
    def boards_at_once(self) -> int:
        """How many boards one call should hold."""

    def listening(self, boards: Sequence[Board], utterances: Sequence[Sequence[str]]) -> Tensor:
        """(boards, K, places): log P_l(place | board, utterance), or a logit for each if many."""

    def speaking(
        self, boards: Sequence[Board], targets: Tensor, utterances: Sequence[Sequence[str]]
    ) -> Tensor:
        """log P_s(utterance | board, targets), with the end mark, for (boards, K, places) sets."""

    def sample(
        self,
        boards: Sequence[Board],
        targets: Tensor,
        settings: SamplingSettings,
        rng: torch.Generator,
    ) -> list[list[str]]:
        """`settings.candidates` lower-case utterances for each of (boards, places) sets."""

    def tokens(self, utterance: str) -> int:
        """The utterance's length in tokens, without the end mark."""

    def weights(self) -> dict[str, torch.nn.Parameter]:
        """The trainable parameters. Callers update and restore them in place."""

    def train(self, mode: bool = True) -> object:
        """Turns dropout on or off. Weights change only between `train()` and `train(False)`."""


class Family(Protocol):
    """Holds what is pretrained, once, for all systems and rounds."""

    def fresh(self, seed: int, words: Sequence[str]) -> Model:
        """An untrained model, not in training mode. `words` are those that it must learn to say."""
