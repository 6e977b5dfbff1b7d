"""Networks that write a message from a state, and read one into a vector.

All are causal: what they compute at a position depends only on the symbols up to it.
"""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from signalry.agents.emergent import prefixes
from signalry.agents.emergent.channel import Channel, Messages, Signal
from signalry.agents.emergent.settings import AgentSettings
from signalry.agents.emergent.transformer import Transformer

_CELLS: dict[str, Callable[[int, int], nn.RNNCellBase]] = {"gru": nn.GRUCell, "lstm": nn.LSTMCell}
Memory = Sequence[Tensor]  # the hidden state and, for an LSTM, the cell state


def _over_symbols(cell: nn.RNNCellBase, embeddings: Tensor) -> Callable[[Tensor, Memory], Memory]:
    """The cell as a function of one-hot symbols, so that its weights meet each embedding once."""
    weights = (cell.weight_ih @ embeddings.T).float(), cell.weight_hh, cell.bias_ih, cell.bias_hh
    if isinstance(cell, nn.LSTMCell):
        return lambda symbols, memory: torch.lstm_cell(
            symbols, [part.float() for part in memory], *weights
        )
    return lambda symbols, memory: [torch.gru_cell(symbols, memory[0].float(), *weights)]


def _first_memory(cell: nn.RNNCellBase, state: Tensor) -> Memory:
    return [state, torch.zeros_like(state)] if isinstance(cell, nn.LSTMCell) else [state]


def takes_shortcuts(network: str, channel: Channel, settings: AgentSettings) -> bool:
    return settings.shortcuts and network in _CELLS and channel.settings.kind == "reinforce"


class RecurrentWriter(nn.Module):
    def __init__(self, channel: Channel, settings: AgentSettings) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(settings.embedding))
        self.embeddings = nn.Parameter(torch.randn(channel.width, settings.embedding))
        self.cell = _CELLS[settings.teacher](settings.embedding, settings.hidden)
        self.logits = nn.Linear(settings.hidden, channel.width)

    def forward(
        self, state: Tensor, channel: Channel, rng: torch.Generator, rows: Tensor | None = None
    ) -> Signal:
        """With `rows`, each game has that row of `state`, and takes the shortcuts."""
        embeddings = torch.cat([self.start[None], self.embeddings])
        if rows is not None:
            return prefixes.write(self.cell, embeddings, self.logits, state, rows, channel, rng)
        cell = _over_symbols(self.cell, embeddings)
        previous = pad(self.start.new_ones(len(state), 1), (0, channel.width))
        memory, signals = _first_memory(self.cell, state), []
        for _ in range(channel.length):
            memory = cell(previous, memory)
            signals.append(channel.send(self.logits(memory[0]), rng))
            previous = pad(signals[-1].vector, (1, 0))
        return Signal.stacked(signals)


class TransformerWriter(nn.Module):
    """The state is its first token, and each symbol that it sends is the next."""

    def __init__(self, channel: Channel, settings: AgentSettings) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.randn(channel.width, settings.hidden))
        self.body = Transformer(settings.hidden, settings.layers, settings.heads, channel.length)
        self.logits = nn.Linear(settings.hidden, channel.width)

    def forward(self, state: Tensor, channel: Channel, rng: torch.Generator) -> Signal:
        # At the embeddings' scale, or the first position's embedding would drown the state.
        token, past, signals = nn.functional.layer_norm(state, state.shape[1:]), None, []
        for _ in range(channel.length):
            output, past = self.body(token[:, None], past)
            signals.append(channel.send(self.logits(output[:, 0]), rng))
            token = signals[-1].vector @ self.embeddings
        return Signal.stacked(signals)


class ParallelWriter(nn.Module):
    def __init__(self, channel: Channel, settings: AgentSettings) -> None:
        super().__init__()
        self.logits = nn.Linear(settings.hidden, channel.length * channel.width)

    def forward(self, state: Tensor, channel: Channel, rng: torch.Generator) -> Signal:
        return channel.send(self.logits(state).unflatten(1, (channel.length, channel.width)), rng)


class Reader(nn.Module):
    def after_each(self, messages: Messages) -> Tensor:
        """Its readings of `messages.prefixes()`. Past a message's end they may be anything."""
        query: Tensor = self(messages.prefixes())
        return query


class RecurrentReader(Reader):
    def __init__(self, channel: Channel, settings: AgentSettings, features: int) -> None:
        super().__init__()
        hidden = settings.student_hidden or settings.hidden
        embedding = settings.student_embedding or settings.embedding
        self.embeddings = nn.Parameter(torch.randn(channel.width, embedding))
        self.cell = _CELLS[settings.student](embedding, hidden)
        self.query = nn.Linear(hidden, features, bias=False)
        self._shortcuts = takes_shortcuts(settings.student, channel, settings)

    def forward(self, messages: Messages) -> Tensor:
        if self._shortcuts:
            states, paths = prefixes.read(self.cell, self.embeddings, messages)
            last = messages.lengths.clamp_max(paths.shape[1] - 1)
            state = states.index_select(0, paths.gather(1, last[:, None])[:, 0])
        else:
            *_, state = self._states(messages)
        query: Tensor = self.query(state)
        return query

    def after_each(self, messages: Messages) -> Tensor:
        if not self._shortcuts:
            return linear(torch.cat(list(self._states(messages))), self.query.weight)
        states, paths = prefixes.read(self.cell, self.embeddings, messages)
        return linear(states, self.query.weight).index_select(0, paths.T.flatten())

    def _states(self, messages: Messages) -> Iterator[Tensor]:
        cell = _over_symbols(self.cell, self.embeddings)
        state = self.embeddings.new_zeros(len(messages.vectors), self.cell.hidden_size)
        memory = _first_memory(self.cell, state)
        for position, symbols in enumerate(messages.vectors.unbind(1)):
            sent = position <= messages.lengths  # the end mark is read too
            parts = zip(cell(symbols, memory), memory, strict=True)
            memory = [torch.where(sent[:, None], new, old) for new, old in parts]
            yield memory[0]


class TransformerReader(Reader):
    """Its reading is its output at the end mark or, without one, at the last symbol."""

    def __init__(self, channel: Channel, settings: AgentSettings, features: int) -> None:
        super().__init__()
        hidden = settings.student_hidden or settings.hidden
        self.embeddings = nn.Parameter(torch.randn(channel.width, hidden))
        self.body = Transformer(hidden, settings.layers, settings.heads, channel.length)
        self.query = nn.Linear(hidden, features, bias=False)

    def forward(self, messages: Messages) -> Tensor:
        outputs, _ = self.body(messages.vectors @ self.embeddings)
        last = messages.lengths.clamp_max(outputs.shape[1] - 1)
        query: Tensor = self.query(outputs.take_along_dim(last[:, None, None], 1)[:, 0])
        return query


class SumReader(Reader):
    def __init__(self, channel: Channel, settings: AgentSettings, features: int) -> None:
        super().__init__()
        self.query = nn.Linear(channel.length * channel.width, features)

    def forward(self, messages: Messages) -> Tensor:
        query: Tensor = self.query(messages.vectors.flatten(1))
        return query


WRITERS = {
    "gru": RecurrentWriter,
    "lstm": RecurrentWriter,
    "transformer": TransformerWriter,
    "parallel": ParallelWriter,
}
READERS: dict[str, Callable[[Channel, AgentSettings, int], Reader]] = {
    "gru": RecurrentReader,
    "lstm": RecurrentReader,
    "transformer": TransformerReader,
    "sum": SumReader,
}
