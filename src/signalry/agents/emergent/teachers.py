"""The teachers' base class, the prototype teacher, and the wrapper for a user's teacher."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from signalry.agents.bases import Teacher, own_network
from signalry.agents.emergent.channel import Channel, ForcedChannel, GreedyChannel, Messages, Signal
from signalry.agents.emergent.matching import match, per_place, prototypes
from signalry.agents.emergent.prefixes import distinct_rows
from signalry.agents.emergent.settings import AgentSettings
from signalry.agents.emergent.text import WRITERS, takes_shortcuts
from signalry.agents.encoders.build import AnyEncoder, WithEncoder, expect
from signalry.core import SignalryError
from signalry.core.random import dropout_from, stream
from signalry.games.boards import Inputs


class TeacherOutput(NamedTuple):
    messages: Messages
    own_scores: Tensor | None = None  # (games, places): its target logits for its own board
    complexity: Tensor | None = None  # (games,): the L1 norm of the weights behind those logits


class EmergentTeacher(WithEncoder):
    def __init__(self, encoder: AnyEncoder, channel: Channel) -> None:
        super().__init__(encoder)
        self.channel = channel

    def speak(
        self, boards: Inputs, targets: Tensor, rng: torch.Generator, *, greedy: bool = False
    ) -> Messages:
        channel = GreedyChannel(self.channel) if greedy else self.channel
        return self(boards, targets, channel, rng).messages  # type: ignore[no-any-return]

    def messages(
        self, boards: Tensor, targets: Tensor, *, seed: int = 0, greedy: bool = False
    ) -> list[list[int]]:
        """Its messages for (games, places, ...) inputs with (games, places) boolean targets."""
        rng = stream(boards.device, seed)
        said = self.speak(self._plain_inputs(boards), targets, rng, greedy=greedy)
        return list(map(list, said.symbols()))

    def log_probability(
        self, boards: Inputs, targets: Tensor, messages: Messages, rng: torch.Generator
    ) -> Tensor:
        """The log-probability that it sends each of these messages: (games,)."""
        speech: TeacherOutput = self(boards, targets, ForcedChannel(self.channel, messages), rng)
        return speech.messages.log_probability

    def forward(
        self, boards: Inputs, targets: Tensor, channel: Channel, rng: torch.Generator
    ) -> TeacherOutput:
        raise NotImplementedError


class PrototypeTeacher(EmergentTeacher):
    """Speaks from the mean features of its targets and, if it sees them, of its distractors."""

    def __init__(
        self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings, *, judges: bool
    ) -> None:
        super().__init__(encoder, channel)
        self._dropout, self._prototypes = settings.dropout, 1 + settings.sees_distractors
        self._shortcuts = takes_shortcuts(settings.teacher, channel, settings)
        self.state = nn.Sequential(nn.Linear(self._prototypes * encoder.features, settings.hidden))
        if settings.normalise_state:
            self.state.append(nn.BatchNorm1d(settings.hidden))
        self.writer = WRITERS[settings.teacher](channel, settings)
        self.judge = nn.Linear(settings.hidden, encoder.features) if judges else None

    def forward(
        self, boards: Inputs, targets: Tensor, channel: Channel, rng: torch.Generator
    ) -> TeacherOutput:
        features = self.see(boards)
        means = prototypes(features, boards, targets)[:, : self._prototypes].flatten(1)
        means = dropout_from(means, self._dropout * self.training, rng)
        state = self.state(means)
        if self._shortcuts:
            distinct, rows = distinct_rows(means)
            signal = self.writer(state.index_select(0, distinct), channel, rng, rows)
        else:
            signal = self.writer(state, channel, rng)
        messages = channel.truncate_at_end(signal)
        if self.judge is None or not self.training:
            return TeacherOutput(messages)
        return TeacherOutput(messages, match(features, boards, self.judge(state)))


class OwnTeacher(EmergentTeacher):
    """A user's teacher, which gets only tensors and can speak only through the channel."""

    def __init__(self, encoder: AnyEncoder, channel: Channel, name: str) -> None:
        super().__init__(encoder, channel)
        sizes = (encoder.features, channel.width, channel.length)
        self.network = own_network("agents.teacher", name, Teacher, *sizes)
        self._name, self.gives_scores = name, False

    def forward(
        self, boards: Inputs, targets: Tensor, channel: Channel, rng: torch.Generator
    ) -> TeacherOutput:
        signals: list[Signal] = []

        def send(logits: Tensor) -> Tensor:
            sizes = (len(targets), None, channel.width)
            expect(self._name, "logits", logits, "(games, positions, symbols)", sizes)
            signals.append(channel.send(logits, rng))
            return signals[-1].vector

        scores = self.network(per_place(self.see(boards), boards), targets, send)
        if (sent := sum(signal.vector.shape[1] for signal in signals)) != channel.length:
            raise SignalryError(
                f"{self._name} sent {sent} positions; it should send channel.length, which is "
                f"{channel.length}. Symbol 0 ends a message early"
            )
        if scores is not None:
            self.gives_scores = True
            expect(self._name, "scores", scores, "(games, places)", targets.shape)
        whole = Signal(*(torch.cat(field, 1) for field in zip(*signals, strict=True)))
        return TeacherOutput(channel.truncate_at_end(whole), scores)
