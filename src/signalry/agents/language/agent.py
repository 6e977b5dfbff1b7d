"""A model that plays both roles, as a speaker and a listener with or without joint inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from signalry.agents.joint import joint, likeliest_sets, margins, set_log_probability
from signalry.agents.language.player import Board, TextPlayer
from signalry.agents.language.settings import MemorySettings, SamplingSettings
from signalry.games.player import Said


class Model(Protocol):
    """Queries come grouped by board, K to each, so that a board is encoded once.

    The boards of one call are equally large. Log-probabilities are at temperature 1, are
    returned on the CPU, and carry gradients unless the caller has turned those off. Targets
    are sets: boolean rows over a board's places. In training mode, calls may share their work
    until the next backward pass, so that pass must cover them all.
    """

    many_picks: bool  # whether it plays games of sets; if not, every set holds one place
    boards_at_once: int  # how many boards one call should hold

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


def log_listening(model: Model, heard: Tensor, sets: Tensor) -> Tensor:
    """log P_l(set | I, u), from what `model.listening` returned."""
    if model.many_picks:
        return set_log_probability(heard, sets)
    return torch.where(sets, heard, 0).sum(-1)


@dataclass
class LanguageAgent(TextPlayer):
    """Each lambda is the listener's weight in that role. The defaults turn joint inference off."""

    model: Model
    sampling: SamplingSettings
    listening_lambda: float = 1.0
    speaking_lambda: float = 0.0
    name: str = ""
    memory: MemorySettings = TextPlayer.memory

    @torch.no_grad()
    def scores(self, boards: Sequence[Board], texts: Sequence[str], rng: torch.Generator) -> Tensor:
        weight = self.listening_lambda
        if weight == 1 and self.model.many_picks:  # there is nothing to search for
            parts, heard = self._parts(len(boards)), [[text.lower()] for text in texts]
            return torch.cat([self.model.listening(boards[p], heard[p])[:, 0] for p in parts])
        sets, own, other = self.listening_scores(boards, texts, speaker=weight < 1)
        scores = joint(own, other, weight)
        return margins(sets, scores) if self.model.many_picks else scores.log_softmax(1)

    @torch.no_grad()
    def listening_scores(
        self, boards: Sequence[Board], messages: Sequence[str], *, speaker: bool = True
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(boards, K, places) candidate sets, and each role's (boards, K) log-probabilities.

        The speaker's are zero unless `speaker` is true.
        """
        found = []
        for part in self._parts(len(boards)):
            texts = [[message.lower()] for message in messages[part]]
            heard = self.model.listening(boards[part], texts)
            if self.model.many_picks:
                sets = likeliest_sets(heard[:, 0], self.sampling.sets)
            else:
                sets = torch.eye(heard.shape[2], dtype=torch.bool).expand(len(heard), -1, -1)
            own = log_listening(self.model, heard, sets)
            each = [text * sets.shape[1] for text in texts]
            other = (
                self.model.speaking(boards[part], sets, each) if speaker else torch.zeros_like(own)
            )
            found.append((sets, own, other))
        sets, own, other = map(torch.cat, zip(*found, strict=True))
        return sets, own, other

    @torch.no_grad()
    def describe(
        self, boards: Sequence[Board], targets: Tensor, rng: torch.Generator
    ) -> list[Said]:
        said = []
        for part in self._parts(len(boards)):
            drawn = self.model.sample(boards[part], targets[part], self.sampling, rng)
            heard, own = self.speaking_scores(
                boards[part], targets[part], drawn, listener=self.speaking_lambda > 0
            )
            for row, best in enumerate(joint(heard, own, self.speaking_lambda).argmax(1).tolist()):
                said.append(Said(drawn[row][best], own[row, best].item()))
        return said

    @torch.no_grad()
    def speaking_scores(
        self,
        boards: Sequence[Board],
        targets: Tensor,
        utterances: Sequence[Sequence[str]],
        *,
        listener: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """Each role's (boards, K) log-probabilities; the listener's are zero unless `listener`."""
        sets = targets[:, None].expand(-1, len(utterances[0]), -1)
        own, other = [], []
        for part in self._parts(len(boards)):
            own.append(self.model.speaking(boards[part], sets[part], utterances[part]))
            if listener:
                heard = self.model.listening(boards[part], utterances[part])
                other.append(log_listening(self.model, heard, sets[part]))
        return torch.cat(other) if listener else torch.zeros(()), torch.cat(own)

    def _parts(self, count: int) -> list[slice]:
        step = self.model.boards_at_once
        return [slice(start, start + step) for start in range(0, count, step)]
