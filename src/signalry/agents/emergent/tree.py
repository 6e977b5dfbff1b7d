"""A GRU or an LSTM that runs over a tree of prefixes, with its backward pass written out.

Autograd's own pass would copy the gates, and sum a gradient of the weights, at every level.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

_sigmoid_backward, _tanh_backward = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward

# A cell takes the gates' two terms, from the symbol and from the state, and the parent's memory.
# It gives its state, its memory, and a function from their gradients to those of what it took.
Backward = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]


def _tanh(values: Tensor) -> Tensor:
    """PyTorch's own is six times slower than its sigmoid on AMD's processors."""
    values = values.add(values).sigmoid_()
    return values.add_(values).sub_(1)


def _lstm(inputs: Tensor, hidden: Tensor, before: Tensor) -> tuple[Tensor, Tensor, Backward]:
    gates = inputs.add_(hidden)
    write, keep, new, show = gates.chunk(4, 1)
    new = _tanh(new)
    gates.sigmoid_()
    memory = (keep * before).addcmul_(write, new)
    shown = _tanh(memory)

    def backward(d_state: Tensor, d_memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        d_memory = _tanh_backward(d_state * show, shown).add_(d_memory)
        d_gates = torch.empty_like(gates)
        d_write, d_keep, d_new, d_show = d_gates.chunk(4, 1)
        torch.mul(d_memory, new, out=d_write)
        torch.mul(d_memory, before, out=d_keep)
        torch.mul(d_state, shown, out=d_show)
        _sigmoid_backward(d_gates, gates, grad_input=d_gates)
        _tanh_backward(d_memory * write, new, grad_input=d_new)
        return d_gates, d_gates, d_memory.mul_(keep)

    return show * shown, memory, backward


def _gru(inputs: Tensor, hidden: Tensor, before: Tensor) -> tuple[Tensor, Tensor, Backward]:
    """Its memory is its state."""
    split = 2 * before.shape[1]
    gates, old = inputs[:, :split].add_(hidden[:, :split]).sigmoid_(), hidden[:, split:]
    reset, keep = gates.chunk(2, 1)
    new = _tanh(inputs[:, split:].addcmul(reset, old))
    state = new.lerp(before, keep)

    def backward(d_state: Tensor, d_memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        d_state, d_inputs = d_state + d_memory, torch.empty_like(inputs)
        d_before, d_gates = d_state * keep, d_inputs[:, :split]
        d_reset, d_keep, d_new = d_inputs.chunk(3, 1)
        torch.sub(before, new, out=d_keep).mul_(d_state)
        _tanh_backward(d_state.sub_(d_before), new, grad_input=d_new)
        torch.mul(d_new, old, out=d_reset)
        _sigmoid_backward(d_gates, gates, grad_input=d_gates)
        d_hidden = d_inputs.to(hidden.dtype, copy=True)
        d_hidden[:, split:].mul_(reset)
        return d_inputs, d_hidden, d_before

    return state, state, backward


class _Level(NamedTuple):
    parents: Tensor
    symbols: Tensor
    multiplied: Tensor  # the parents' states, or those of their whole level
    shared: bool  # if the latter
    backward: Backward


class Tree:
    """Grows by one position at a time. Each game is `at` one row of the newest level's `state`."""

    def __init__(self, cell: nn.RNNCellBase, embeddings: Tensor, roots: Tensor, at: Tensor) -> None:
        inputs = linear(embeddings, cell.weight_ih, cell.bias_ih)
        self._operands = inputs.float(), cell.weight_hh, cell.bias_hh, roots.float()
        self._inputs, weight, bias, self.state = (part.detach() for part in self._operands)
        self._weight, self._bias = weight.to(inputs.dtype), bias.to(inputs.dtype)  # as autocast did
        self._cell = _lstm if isinstance(cell, nn.LSTMCell) else _gru
        self._memory = torch.zeros_like(self.state) if self._cell is _lstm else self.state
        self._levels: list[_Level] = []
        self._states: list[Tensor] = []
        self._paths: list[Tensor] = []
        self.at, self._size = at, 0

    def grow(self, symbols: Tensor, ended: Tensor) -> None:
        """Games that have `ended` follow one that has not, so they cost nothing."""
        width = len(self._inputs)
        keys = symbols.add(self.at, alpha=width).masked_fill_(ended, 0)
        keys, self.at = keys.masked_fill_(ended, keys.max()).unique(return_inverse=True)
        parents, symbols = keys.div(width, rounding_mode="floor"), keys.remainder(width)
        # The costly product does not depend on the new symbol, so siblings can share it.
        shared = keys.shape[0] > self.state.shape[0]
        state = (self.state if shared else self.state.index_select(0, parents)).to(self._bias.dtype)
        hidden = linear(state, self._weight, self._bias)
        self.state, self._memory, backward = self._cell(
            self._inputs.index_select(0, symbols),
            hidden.index_select(0, parents) if shared else hidden,
            self._memory.index_select(0, parents),
        )
        self._levels.append(_Level(parents, symbols, state, shared, backward))
        self._states.append(self.state)
        self._paths.append(self.at + self._size)
        self._size += keys.shape[0]

    def whole(self) -> tuple[Tensor, Tensor]:
        """Every node's state, with gradients, and the (games, levels) nodes of the games' paths."""
        states = _States.apply(self, *self._operands)  # type: ignore[no-untyped-call]
        return states, torch.stack(self._paths, 1)

    def _backward(self, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        sizes = [len(state) for state in (self._operands[-1], *self._states)]
        d_states = gradient.split(sizes[1:])
        d_inputs, d_products = torch.zeros_like(self._inputs), []
        d_state = d_memory = torch.zeros_like(self.state)
        for level, own, above in reversed(list(zip(self._levels, d_states, sizes, strict=False))):
            d_symbols, d_hidden, d_memory = level.backward(own + d_state, d_memory)
            d_inputs.index_add_(0, level.symbols, d_symbols)
            d_memory = _summed(d_memory, level.parents, above)
            d_hidden = _summed(d_hidden.float(), level.parents, above) if level.shared else d_hidden
            d_products.append(d_hidden.to(self._weight.dtype))
            d_state = d_products[-1] @ self._weight
            d_state = d_state if level.shared else _summed(d_state.float(), level.parents, above)
        d_hidden = torch.cat(d_products[::-1])
        d_weight = d_hidden.T @ torch.cat([level.multiplied for level in self._levels])
        d_roots = d_state + d_memory if self._cell is _gru else d_state
        return d_inputs, d_weight, d_hidden.sum(0), d_roots


class _States(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tree: Tree, *operands: Tensor) -> Tensor:
        context.tree = tree
        return torch.cat(tree._states)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *context.tree._backward(*gradients)


def _summed(rows: Tensor, parents: Tensor, count: int) -> Tensor:
    return rows.new_zeros(count, rows.shape[1]).index_add_(0, parents, rows)
