"""A model as a speaker and a listener, with or without joint inference."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from signalry.agents.joint import joint
from signalry.agents.language.model import Board, Model
from signalry.agents.language.roles import Utterance
from signalry.agents.language.settings import SamplingSettings


@dataclass(frozen=True)
class Agent:
    """The lambdas weigh the listener. The defaults leave each role to itself."""

    model: Model
    sampling: SamplingSettings
    listening_lambda: float = 1.0
    speaking_lambda: float = 0.0

    @torch.no_grad()
    def listen(
        self, boards: Sequence[Board], messages: Sequence[str], rng: torch.Generator
    ) -> Tensor:
        both = self.listening_scores(boards, messages, speaker=self.listening_lambda < 1)
        return joint(*both, self.listening_lambda).log_softmax(1)

    @torch.no_grad()
    def listening_scores(
        self, boards: Sequence[Board], messages: Sequence[str], *, speaker: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Each role's (boards, places) log-probabilities; the speaker's are zero if unasked."""
        own, other = [], []
        for part in self._parts(len(boards)):
            texts = [[message.lower()] for message in messages[part]]
            own.append(self.model.listening(boards[part], texts)[:, 0])
            if speaker:
                places = torch.arange(own[-1].shape[1]).expand_as(own[-1])
                each = [text * places.shape[1] for text in texts]
                other.append(self.model.speaking(boards[part], places, each))
        return torch.cat(own), torch.cat(other) if speaker else torch.zeros(())

    @torch.no_grad()
    def speak(
        self, boards: Sequence[Board], targets: Tensor, rng: torch.Generator
    ) -> list[Utterance]:
        places, said = targets.int().argmax(1), []
        for part in self._parts(len(boards)):
            drawn = self.model.sample(boards[part], places[part], self.sampling, rng)
            heard, own = self.speaking_scores(
                boards[part], places[part], drawn, listener=self.speaking_lambda > 0
            )
            for row, best in enumerate(joint(heard, own, self.speaking_lambda).argmax(1).tolist()):
                said.append(Utterance(drawn[row][best], own[row, best].item()))
        return said

    @torch.no_grad()
    def speaking_scores(
        self,
        boards: Sequence[Board],
        places: Tensor,
        utterances: Sequence[Sequence[str]],
        *,
        listener: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """Each role's (boards, K) log-probabilities; the listener's are zero if unasked."""
        targets = places[:, None].expand(-1, len(utterances[0]))
        own, other = [], []
        for part in self._parts(len(boards)):
            own.append(self.model.speaking(boards[part], targets[part], utterances[part]))
            if listener:
                heard = self.model.listening(boards[part], utterances[part])
                other.append(heard.gather(2, targets[part, :, None])[..., 0])
        return torch.cat(other) if listener else torch.zeros(()), torch.cat(own)

    def _parts(self, count: int) -> list[slice]:
        step = self.model.boards_at_once
        return [slice(start, start + step) for start in range(0, count, step)]
