"""The prototype teacher, the dot-product student, and users' own in their places."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from signalry.agents import own
from signalry.agents.channel import Channel, Messages, Signal
from signalry.agents.encoders import AnyEncoder, Seeing, expect
from signalry.agents.settings import AgentSettings, ChannelSettings
from signalry.agents.text import READERS, WRITERS
from signalry.errors import SignalryError
from signalry.games.boards import Boards
from signalry.worlds.naming import own_class
from signalry.worlds.sampling import seeded, uniform


class _Agent(Seeing):
    def __init__(self, encoder: AnyEncoder, settings: AgentSettings) -> None:
        super().__init__(encoder)
        self._dropout = settings.dropout

    def _drop(self, values: Tensor, rng: torch.Generator) -> Tensor:
        if not (self.training and self._dropout):
            return values
        return values * (uniform(rng, *values.shape) >= self._dropout) / (1 - self._dropout)


class Teacher(_Agent):
    """Speaks from the mean features of its targets and of its distractors."""

    def __init__(
        self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings, *, judges: bool
    ) -> None:
        super().__init__(encoder, settings)
        features = self.encoder.features
        self.channel = channel
        self.state = nn.Sequential(nn.Linear(2 * features, settings.hidden))
        if settings.normalise_state:
            self.state.append(nn.BatchNorm1d(settings.hidden))
        self.writer = WRITERS[settings.teacher](channel, settings)
        self.judge = nn.Linear(settings.hidden, features) if judges else None

    def speak(self, boards: Boards, targets: Tensor, rng: torch.Generator) -> Messages:
        return self.speak_and_judge(boards, targets, rng)[0]

    def speak_and_judge(
        self, boards: Boards, targets: Tensor, rng: torch.Generator
    ) -> tuple[Messages, Tensor | None]:
        """Messages and, if it judges, scores for its own board from the state it spoke from."""
        features = self.see(boards.pictures)
        prototypes = _prototypes(features, boards, targets)
        state = self.state(self._drop(prototypes.flatten(1), rng))
        messages = self.channel.close(self.writer(state, self.channel, rng))
        if self.judge is None or not self.training:
            return messages, None
        return messages, _match(features, boards, self.judge(state))


class Student(_Agent):
    """Judges each image alone, by a dot product with its reading of the message."""

    def __init__(self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings) -> None:
        super().__init__(encoder, settings)
        self.reader = READERS[settings.student](channel, settings, self.encoder.features)

    def listen(self, boards: Boards, messages: Messages, rng: torch.Generator) -> Tensor:
        features = self._drop(self.see(boards.pictures), rng)
        return _match(features, boards, self.reader(messages))


class OwnTeacher(Seeing):
    """A user's teacher, which gets tensors alone and can speak only through the channel."""

    def __init__(self, encoder: AnyEncoder, channel: Channel, name: str, *, judges: bool) -> None:
        super().__init__(encoder)
        kind = own_class("agents.teacher", name, own.Teacher)
        self.network = kind(encoder.features, channel.width, channel.length)
        self.channel, self._name, self._judges = channel, name, judges

    def speak(self, boards: Boards, targets: Tensor, rng: torch.Generator) -> Messages:
        return self.speak_and_judge(boards, targets, rng)[0]

    def speak_and_judge(
        self, boards: Boards, targets: Tensor, rng: torch.Generator
    ) -> tuple[Messages, Tensor | None]:
        signals: list[Signal] = []

        def send(logits: Tensor) -> Tensor:
            sizes = (len(targets), None, self.channel.width)
            expect(self._name, "logits", logits, "(games, positions, symbols)", sizes)
            signals.append(self.channel.send(logits, rng))
            return signals[-1].vector

        scores = self.network(_per_place(self.see(boards.pictures), boards), targets, send)
        if (sent := sum(signal.vector.shape[1] for signal in signals)) != self.channel.length:
            raise SignalryError(
                f"{self._name} sent {sent} positions; it should send channel.length, which is "
                f"{self.channel.length}. Symbol 0 ends a message early"
            )
        if scores is not None:
            expect(self._name, "scores", scores, "(games, places)", targets.shape)
        whole = Signal(*(torch.cat(field, 1) for field in zip(*signals, strict=True)))
        return self.channel.close(whole), scores if self._judges else None


class OwnStudent(Seeing):
    def __init__(self, encoder: AnyEncoder, channel: Channel, name: str) -> None:
        super().__init__(encoder)
        kind = own_class("agents.student", name, own.Student)
        self.network = kind(encoder.features, channel.width, channel.length)
        self._name = name

    def listen(self, boards: Boards, messages: Messages, rng: torch.Generator) -> Tensor:
        features = _per_place(self.see(boards.pictures), boards)
        scores: Tensor = self.network(features, messages.vectors)
        expect(self._name, "scores", scores, "(games, places)", boards.index.shape)
        return scores


class Pair(nn.Module):
    """A teacher and a student who share no weights."""

    teacher: Teacher | OwnTeacher
    student: Student | OwnStudent

    def __init__(
        self,
        agents: AgentSettings,
        settings: ChannelSettings,
        encoder: Callable[[], AnyEncoder],
        *,
        seed: int,
        judges: bool,
    ) -> None:
        super().__init__()
        self.fingerprints: dict[str, str] = {}  # of its data, which its checkpoints record
        channel = Channel(settings)
        with seeded(seed, "weights"):
            if agents.teacher in WRITERS:
                self.teacher = Teacher(encoder(), channel, agents, judges=judges)
            else:
                self.teacher = OwnTeacher(encoder(), channel, agents.teacher, judges=judges)
            if agents.student in READERS:
                self.student = Student(encoder(), channel, agents)
            else:
                self.student = OwnStudent(encoder(), channel, agents.student)


def _prototypes(features: Tensor, boards: Boards, targets: Tensor) -> Tensor:
    """(games, 2, features): the mean over each board's targets, and over its distractors."""
    groups = torch.stack([targets, ~targets], 1)
    shares = groups / groups.sum(2, keepdim=True)
    if not _is_pooled(boards):
        return shares @ _per_place(features, boards)
    index = boards.index[:, None].expand_as(shares)
    return shares.new_zeros(len(shares), 2, len(features)).scatter_add(2, index, shares) @ features


def _match(features: Tensor, boards: Boards, query: Tensor) -> Tensor:
    """(games, places): the dot product of each game's query with each image on its board."""
    if _is_pooled(boards):
        return (query @ features.T).gather(1, boards.index)
    return (_per_place(features, boards) * query[:, None]).sum(2)


def _is_pooled(boards: Boards) -> bool:
    """With few pictures on many boards, one product over all pictures beats copying them."""
    return len(boards.pictures) <= 16 * boards.index.shape[1]


def _per_place(features: Tensor, boards: Boards) -> Tensor:
    return features.index_select(0, boards.index.flatten()).view(*boards.index.shape, -1)
