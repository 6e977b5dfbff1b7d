"""Networks that write a message from a state, and read one into a vector."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from signalry.agents.emergent.channel import Channel, Messages, Signal
from signalry.agents.emergent.settings import AgentSettings


def _over_symbols(cell: nn.GRUCell, embeddings: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """The cell as a function of one-hot symbols, so that its weights meet each embedding once."""
    inputs = (cell.weight_ih @ embeddings.T).float()
    rest = cell.weight_hh, cell.bias_ih, cell.bias_hh
    return lambda symbols, state: torch.gru_cell(symbols, state.float(), inputs, *rest)


class GruWriter(nn.Module):
    def __init__(self, channel: Channel, settings: AgentSettings) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(settings.embedding))
        self.embeddings = nn.Parameter(torch.randn(channel.width, settings.embedding))
        self.cell = nn.GRUCell(settings.embedding, settings.hidden)
        self.logits = nn.Linear(settings.hidden, channel.width)

    def forward(self, state: Tensor, channel: Channel, rng: torch.Generator) -> Signal:
        cell = _over_symbols(self.cell, torch.cat([self.start[None], self.embeddings]))
        previous = pad(self.start.new_ones(len(state), 1), (0, channel.width))
        signals = []
        for _ in range(channel.length):
            state = cell(previous, state)
            signals.append(channel.send(self.logits(state), rng))
            previous = pad(signals[-1].vector, (1, 0))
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
        cell = _over_symbols(self.cell, self.embeddings)
        state = self.embeddings.new_zeros(len(messages.vectors), self.cell.hidden_size)
        for position, symbols in enumerate(messages.vectors.unbind(1)):
            sent = position <= messages.lengths  # the end mark is read too
            state = torch.where(sent[:, None], cell(symbols, state), state)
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
