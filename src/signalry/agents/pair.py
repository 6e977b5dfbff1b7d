"""The prototype teacher and the dot-product student."""

import torch
from torch import Tensor, nn

from signalry.agents.channel import Channel, Messages
from signalry.agents.conv4 import Conv4
from signalry.agents.glance import Glance
from signalry.agents.settings import AgentSettings, ChannelSettings
from signalry.agents.text import READERS, WRITERS
from signalry.games.boards import Boards
from signalry.worlds.sampling import seeded, uniform

ENCODERS: dict[str, type[Conv4 | Glance]] = {"conv4": Conv4, "glance": Glance}


class _Agent(nn.Module):
    def __init__(self, settings: AgentSettings) -> None:
        super().__init__()
        self.encoder = ENCODERS[settings.encoder]()
        self._dropout = settings.dropout

    def _drop(self, values: Tensor, rng: torch.Generator) -> Tensor:
        if not (self.training and self._dropout):
            return values
        return values * (uniform(rng, *values.shape) >= self._dropout) / (1 - self._dropout)


class Teacher(_Agent):
    """Speaks from the mean features of its targets and of its distractors."""

    def __init__(self, channel: Channel, settings: AgentSettings, *, judges: bool) -> None:
        super().__init__(settings)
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
        features = self.encoder(boards.pictures)
        prototypes = _prototypes(features, boards, targets)
        state = self.state(self._drop(prototypes.flatten(1), rng))
        messages = self.channel.close(self.writer(state, self.channel, rng))
        if self.judge is None or not self.training:
            return messages, None
        return messages, _match(features, boards, self.judge(state))


class Student(_Agent):
    """Judges each image alone, by a dot product with its reading of the message."""

    def __init__(self, channel: Channel, settings: AgentSettings) -> None:
        super().__init__(settings)
        self.reader = READERS[settings.student](channel, settings, self.encoder.features)

    def listen(self, boards: Boards, messages: Messages, rng: torch.Generator) -> Tensor:
        features = self._drop(self.encoder(boards.pictures), rng)
        return _match(features, boards, self.reader(messages))


class Pair(nn.Module):
    """A teacher and a student who share no weights."""

    def __init__(
        self, agents: AgentSettings, channel: ChannelSettings, *, seed: int, judges: bool
    ) -> None:
        super().__init__()
        with seeded(seed, "weights"):
            self.teacher = Teacher(Channel(channel), agents, judges=judges)
            self.student = Student(self.teacher.channel, agents)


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
