"""The prototype teacher and the dot-product student."""

import torch
from torch import Tensor, nn

from signalry.agents.channel import Channel, Messages
from signalry.agents.conv4 import Conv4
from signalry.agents.glance import Glance
from signalry.agents.settings import AgentSettings, ChannelSettings
from signalry.agents.text import READERS, WRITERS
from signalry.games.boards import Boards
from signalry.worlds.sampling import stream, uniform

ENCODERS: dict[str, type[Conv4 | Glance]] = {"conv4": Conv4, "glance": Glance}


class _Agent(nn.Module):
    def __init__(self, settings: AgentSettings) -> None:
        super().__init__()
        self.encoder = ENCODERS[settings.encoder]()
        self._dropout = settings.dropout

    def _see(self, boards: Boards) -> Tensor:
        """(games, places, features). A picture on several boards is encoded once."""
        features: Tensor = self.encoder(boards.pictures)
        return features.index_select(0, boards.index.flatten()).view(*boards.index.shape, -1)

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
        features = self._see(boards)
        groups = torch.stack([targets, ~targets], 1).to(features.dtype)
        prototypes = (groups @ features) / groups.sum(2, keepdim=True)
        state = self.state(self._drop(prototypes.flatten(1), rng))
        messages = self.channel.close(self.writer(state, self.channel, rng))
        if self.judge is None or not self.training:
            return messages, None
        return messages, _match(features, self.judge(state))


class Student(_Agent):
    """Judges each image alone, by a dot product with its reading of the message."""

    def __init__(self, channel: Channel, settings: AgentSettings) -> None:
        super().__init__(settings)
        self.reader = READERS[settings.student](channel, settings, self.encoder.features)

    def listen(self, boards: Boards, messages: Messages, rng: torch.Generator) -> Tensor:
        return _match(self._drop(self._see(boards), rng), self.reader(messages))


class Pair(nn.Module):
    """A teacher and a student who share no weights."""

    def __init__(
        self, agents: AgentSettings, channel: ChannelSettings, *, seed: int, judges: bool
    ) -> None:
        super().__init__()
        # Layers initialise from the global stream, which belongs to the caller.
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(stream(torch.device("cpu"), seed, "weights").get_state())
            self.teacher = Teacher(Channel(channel), agents, judges=judges)
            self.student = Student(self.teacher.channel, agents)


def _match(features: Tensor, query: Tensor) -> Tensor:
    return (features * query[:, None]).sum(2)
