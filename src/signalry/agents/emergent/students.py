"""The dot-product student, and a user's own in its place."""

import torch
from torch import Tensor

from signalry.agents.emergent import own
from signalry.agents.emergent.channel import Channel, Messages
from signalry.agents.emergent.matching import match, per_place
from signalry.agents.emergent.settings import AgentSettings
from signalry.agents.emergent.text import READERS
from signalry.agents.encoders.build import AnyEncoder, Seeing, expect
from signalry.core.code import own_class
from signalry.core.random import dropped
from signalry.games.boards import Boards


class DotProductStudent(Seeing):
    """Judges each image alone, by a dot product with its reading of the message."""

    def __init__(self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings) -> None:
        super().__init__(encoder)
        self._dropout = settings.dropout
        self.reader = READERS[settings.student](channel, settings, encoder.features)

    def listen(self, boards: Boards, messages: Messages, rng: torch.Generator) -> Tensor:
        features = dropped(self.see(boards.pictures), self._dropout * self.training, rng)
        return match(features, boards, self.reader(messages))


class OwnStudent(Seeing):
    def __init__(self, encoder: AnyEncoder, channel: Channel, name: str) -> None:
        super().__init__(encoder)
        kind = own_class("agents.student", name, own.Student)
        self.network = kind(encoder.features, channel.width, channel.length)
        self._name = name

    def listen(self, boards: Boards, messages: Messages, rng: torch.Generator) -> Tensor:
        features = per_place(self.see(boards.pictures), boards)
        scores: Tensor = self.network(features, messages.vectors)
        expect(self._name, "scores", scores, "(games, places)", boards.index.shape)
        return scores


Student = DotProductStudent | OwnStudent
