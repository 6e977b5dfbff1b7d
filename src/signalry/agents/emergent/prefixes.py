"""Writes and reads a batch's messages by their distinct prefixes, and not game by game.

Under REINFORCE symbols pass no gradient, so games that began alike share their states exactly.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from signalry.agents.emergent.channel import END, Channel, Messages, Signal
from signalry.agents.emergent.tree import Tree
from signalry.core.random import integers, stream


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
        log_p, _ = channel.distribution(logits(tree.state).detach())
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
