"""Networks that write a message from a state, and read one into a vector."""

import torch
from torch import Tensor, nn

from signalry.agents.emergent.channel import Channel, Messages, Signal
from signalry.agents.emergent.settings import AgentSettings


class GruWriter(nn.Module):
    def __init__(self, channel: Channel, settings: AgentSettings) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(settings.embedding))
        self.embeddings = nn.Parameter(torch.randn(channel.width, settings.embedding))
        self.cell = nn.GRUCell(settings.embedding, settings.hidden)
        self.logits = nn.Linear(settings.hidden, channel.width)

    def forward(self, state: Tensor, channel: Channel, rng: torch.Generator) -> Signal:
        previous = self.start.expand(len(state), -1)
        signals = []
        for _ in range(channel.length):
            state = self.cell(previous, state.float())
            signals.append(channel.send(self.logits(state), rng))
            previous = (signals[-1].vector @ self.embeddings).float()
        return Signal(*(torch.stack(field, 1) for field in zip(*signals, strict=True)))


class ParallelWriter(nn.Module):
    def __init__(self, channel: Channel, settings: AgentSettings) -> None:
        super().__init__()
        self.logits = nn.Linear(settings.hidden, channel.length * channel.width)

    def forward(self, state: Tensor, channel: Channel, rng: torch.Generator) -> Signal:
        return channel.send(self.logits(state).unflatten(1, (channel.length, channel.width)), rng)


class GruReader(nn.Module):
    def __init__(self, channel: Channel, settings: AgentSettings, features: int) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.randn(channel.width, settings.embedding))
        self.cell = nn.GRUCell(settings.embedding, settings.hidden)
        self.query = nn.Linear(settings.hidden, features, bias=False)

    def forward(self, messages: Messages) -> Tensor:
        words = (messages.vectors @ self.embeddings).float()
        state = words.new_zeros(len(words), self.cell.hidden_size)
        for position, word in enumerate(words.unbind(1)):
            sent = position <= messages.lengths  # the end mark is read too
            state = torch.where(sent[:, None], self.cell(word, state), state)
        query: Tensor = self.query(state)
        return query


class SumReader(nn.Module):
    def __init__(self, channel: Channel, settings: AgentSettings, features: int) -> None:
        super().__init__()
        self.query = nn.Linear(channel.length * channel.width, features)

    def forward(self, messages: Messages) -> Tensor:
        query: Tensor = self.query(messages.vectors.flatten(1))
        return query


WRITERS = {"gru": GruWriter, "parallel": ParallelWriter}
READERS = {"gru": GruReader, "sum": SumReader}
