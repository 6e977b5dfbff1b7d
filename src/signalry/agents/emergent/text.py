"""Networks that write a message from a state, and read one into a vector."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from signalry.agents.emergent.channel import Channel, Messages, Signal
from signalry.agents.emergent.settings import AgentSettings


def _input_gates(cell: nn.GRUCell, embeddings: Tensor) -> Tensor:
    """The input weights meet each symbol's embedding once, and not once in every game."""
    return linear(embeddings, cell.weight_ih)


def _next_state(cell: nn.GRUCell, gates: Tensor, state: Tensor | None) -> Tensor:
    """One step of the cell, from `_input_gates`. A state of None is zero, and costs no product."""
    sizes = [2 * cell.hidden_size, cell.hidden_size]
    own = cell.bias_hh if state is None else linear(state, cell.weight_hh, cell.bias_hh).float()
    (switches, word), (own_switches, memory) = (gates + cell.bias_ih).split(sizes, -1), own.split(sizes, -1)
    reset, keep = (switches + own_switches).sigmoid_().chunk(2, -1)
    new = word.addcmul(reset, memory).tanh_()
    return new * (1 - keep) if state is None else new.lerp(state, keep)


class GruWriter(nn.Module):
    def __init__(self, channel: Channel, settings: AgentSettings) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(settings.embedding))
        self.embeddings = nn.Parameter(torch.randn(channel.width, settings.embedding))
        self.cell = nn.GRUCell(settings.embedding, settings.hidden)
        self.logits = nn.Linear(settings.hidden, channel.width)

    def forward(self, state: Tensor, channel: Channel, rng: torch.Generator) -> Signal:
        words = _input_gates(self.cell, torch.cat([self.start[None], self.embeddings]))
        gates, words = words.split([1, channel.width])
        signals: list[Signal] = []
        for _ in range(channel.length):
            gates = signals[-1].vector @ words if signals else gates
            state = _next_state(self.cell, gates, state.float())
            signals.append(channel.send(self.logits(state), rng))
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
        words = _input_gates(self.cell, self.embeddings)
        first, *rest = messages.vectors.unbind(1)
        state = _next_state(self.cell, first @ words, None)
        for position, vector in enumerate(rest, 1):
            sent = position <= messages.lengths  # the end mark is read too
            state = torch.where(sent[:, None], _next_state(self.cell, vector @ words, state), state)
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
