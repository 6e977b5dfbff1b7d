"""Writes and reads a batch's messages by their distinct prefixes, and not game by game.

Under REINFORCE symbols pass no gradient, so games that began alike share their states exactly.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, one_hot, pad

from signalry.agents.emergent.channel import END, Channel, Messages, Signal
from signalry.core.random import integers, stream


class Tree:
    """Grows by one position at a time. Each game is `at` one row of the newest level's `state`.

    It applies the cell's equations itself, so that a symbol's product is computed once and a
    parent's once for its children. Calling the cell makes a step up to a third slower.
    """

    def __init__(self, cell: nn.RNNCellBase, embeddings: Tensor, roots: Tensor, at: Tensor) -> None:
        self._cell = cell
        self._by_symbol = linear(embeddings, cell.weight_ih, cell.bias_ih).float()
        self.state, self.at = roots.float(), at
        self._memory = torch.zeros_like(self.state)  # an LSTM's
        self._states: list[Tensor] = []
        self._paths: list[Tensor] = []

    def grow(self, symbols: Tensor, ended: Tensor) -> None:
        """Games that have `ended` follow one that has not, so they cost nothing."""
        width, cell = len(self._by_symbol), self._cell
        keys = symbols.add(self.at, alpha=width).masked_fill_(ended, 0)
        keys, self.at = keys.masked_fill_(ended, keys.max()).unique(return_inverse=True)
        parents, symbols = keys.div(width, rounding_mode="floor"), keys.remainder(width)
        inputs = self._by_symbol.index_select(0, symbols)
        if len(parents) > len(self.state):
            hidden = linear(self.state, cell.weight_hh, cell.bias_hh).index_select(0, parents)
        else:
            hidden = linear(self.state.index_select(0, parents), cell.weight_hh, cell.bias_hh)
        if isinstance(cell, nn.LSTMCell):
            self.state, self._memory = _lstm(inputs, hidden, self._memory.index_select(0, parents))
        else:
            self.state = _gru(inputs, hidden, self.state.index_select(0, parents))
        self._paths.append(self.at + sum(map(len, self._states)))
        self._states.append(self.state)

    def whole(self) -> tuple[Tensor, Tensor]:
        """Every node's state, and the (games, levels) nodes of the games' paths."""
        return torch.cat(self._states), torch.stack(self._paths, 1)


def _lstm(inputs: Tensor, hidden: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """The next state and memory, from the gates' terms for the symbol and for the state."""
    add, keep, new, show = inputs.add_(hidden).chunk(4, 1)
    memory = (keep.sigmoid() * memory).addcmul_(add.sigmoid(), new.tanh())
    return show.sigmoid() * memory.tanh(), memory


def _gru(inputs: Tensor, hidden: Tensor, state: Tensor) -> Tensor:
    sizes = [2 * state.shape[1], state.shape[1]]
    (gates, new), (hidden_gates, old) = inputs.split(sizes, 1), hidden.split(sizes, 1)
    reset, keep = (gates + hidden_gates).sigmoid_().chunk(2, 1)
    return torch.addcmul(new, reset, old).tanh_().lerp(state, keep)


def write(
    cell: nn.RNNCellBase,
    embeddings: Tensor,
    logits: nn.Module,
    states: Tensor,
    rows: Tensor,
    channel: Channel,
    rng: torch.Generator,
) -> Signal:
    """Each game starts from its row of `states`, and from the first of the `embeddings`."""
    tree = Tree(cell, embeddings, states, rows)
    said: list[Tensor] = []
    previous, ended = torch.zeros_like(rows), torch.zeros_like(rows, dtype=torch.bool)
    while len(said) < channel.length and not ended.all():
        tree.grow(previous, ended)
        log_p, _ = channel.distribution(logits(tree.state.detach()).detach())
        said.append(channel.choose(log_p.index_select(0, tree.at), rng))
        previous, ended = said[-1] + 1, ended | (said[-1] == END)
    states, paths = tree.whole()
    unsent = (0, channel.length - len(said))
    symbols, paths = pad(torch.stack(said, 1), unsent, value=END), pad(paths, unsent)
    log_p, ending = channel.distribution(logits(states))
    entropy = -(log_p.exp() * log_p).sum(1)
    return Signal(
        one_hot(symbols, channel.width).float(),
        _at(log_p, paths * channel.width + symbols),
        _at(entropy, paths),
        _at(ending, paths),
    )


def read(cell: nn.RNNCellBase, embeddings: Tensor, messages: Messages) -> tuple[Tensor, Tensor]:
    """Every node's state, and each game's nodes, as far as the longest message goes."""
    lengths, symbols = messages.lengths, messages.vectors.max(2).indices
    root = embeddings.new_zeros(1, cell.hidden_size)
    tree = Tree(cell, embeddings, root, torch.zeros_like(lengths))
    for position, column in enumerate(symbols.T[: int(lengths.max()) + 1]):
        tree.grow(column, lengths < position)  # the end mark is read too
    return tree.whole()


def distinct_rows(values: Tensor) -> tuple[Tensor, Tensor]:
    """The number of one row of each sort, and each row's sort. `unique` by rows is far slower."""
    every = torch.arange(len(values), device=values.device)
    if values.requires_grad:  # equal rows may then depend on the weights in different ways
        return every, every
    factors = integers(stream(values.device), 0, 2**62, values.shape[1])
    keys, rows = (values.float().view(torch.int32) * factors).sum(1).unique(return_inverse=True)
    distinct = torch.zeros_like(keys).scatter_reduce_(0, rows, every, "amax")
    collided = not values.index_select(0, distinct[rows]).equal(values)
    return (every, every) if collided else (distinct, rows)


def _at(values: Tensor, places: Tensor) -> Tensor:
    return values.flatten().gather(0, places.flatten()).view_as(places)
