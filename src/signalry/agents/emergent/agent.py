"""A run's teacher and student as one player."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from signalry.agents.emergent.channel import Channel
from signalry.agents.emergent.pair import Pair
from signalry.core import SignalryError
from signalry.core.device import Machine
from signalry.core.errors import DivergedError
from signalry.core.random import integers, stream
from signalry.games.boards import Boards
from signalry.games.player import AnyMessage, Picks, Player, Said, Turn
from signalry.worlds.inputs.sources import InputSpec


@dataclass
class EmergentAgent(Player):
    """Only plain messages pass between its roles, as they would to any other player."""

    pair: Pair
    spec: InputSpec
    machine: Machine
    name: str = ""
    greedy: bool = False
    seats: tuple[int, int] = (0, 0)  # which of a population's teachers and students play
    batched = True

    @property
    def channel(self) -> Channel:
        return self.pair.teacher.channel

    def speak_batch(self, boards: Boards, targets: Tensor, turn: Turn) -> list[Said]:
        with self._evaluating():
            inputs, targets = boards.inputs(self.spec), targets.to(self.spec.device)
            rng, teacher = self._on_device(turn.rng), self.pair.teachers[self.seats[0]]
            if self.greedy or self.seats[0]:  # a greedy teacher has no other messages to rerank
                said = teacher.speak(inputs, targets, rng, greedy=self.greedy)
            else:
                said = self.pair.speak(inputs, targets, rng)
        if self.channel.settings.discrete:
            return list(map(Said, said.symbols(), said.log_probability.tolist()))
        continuous = self.channel.settings.kind == "continuous"
        return list(map(Said, said.vectors.tolist() if continuous else said.symbols()))

    def listen_batch(self, boards: Boards, messages: Sequence[AnyMessage], turn: Turn) -> Picks:
        if self.pair.answers != turn.game.answers(boards.dataset):
            learned = f"name {self.pair.answers:,} values" if self.pair.answers else "pick items"
            raise SignalryError(
                f"the student of {self.title} learned to {learned}, so it cannot listen in this "
                f"{turn.game.title} game; play its own world and game"
            )
        # Joint inference scores sets, and cannot rank single images.
        jointly = turn.game.many_picks and self.pair.coupling.infers_jointly
        listener = self.pair if jointly else self.pair.students[self.seats[1]]
        with self._evaluating():
            heard = self.channel.encode(messages, self.spec.device)
            scores = listener.listen(boards.inputs(self.spec), heard, self._on_device(turn.rng))
        if scores.isnan().any():
            raise DivergedError(
                "the student's scores turned NaN, so its weights or inputs overflow"
            )
        return Picks(turn.game.picks(scores))

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        if self.pair.training:
            self.pair.eval()
        with torch.inference_mode(), self.machine.autocast():
            yield

    def _on_device(self, rng: torch.Generator) -> torch.Generator:
        if rng.device.type == self.spec.device.type:
            return rng
        return stream(self.spec.device, int(integers(rng, 0, 2**62)))
