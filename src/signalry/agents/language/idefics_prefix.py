"""Runs a language model over many continuations of one prefix, which is encoded once."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

Prefix = list[tuple[Tensor, Tensor]]  # each layer's keys and values
SHARED = -1


def encode_prefix(text_model: Any, embeddings: Tensor) -> Prefix:
    cache = _cache([])
    text_model(inputs_embeds=embeddings[None], cache=cache, use_cache=True)
    return [(layer.keys, layer.values) for layer in cache.layers]


class Branches:
    """Continuations that see the prefix and themselves, but not each other.

    They share one row, and a mask keeps them apart: a batch would need a copy of the prefix in
    every row. The mask grows with the square of their total length, so keep them few.
    """

    def __init__(self, text_model: Any, prefix: Prefix) -> None:
        self._text_model = text_model
        self._cache = _cache(prefix)
        self._start = prefix[0][0].shape[-2]
        self._owners = [SHARED] * self._start  # the branch of each cached token
        self._next_position: dict[int, int] = {}

    def extend(self, additions: Mapping[int, Sequence[int]]) -> tuple[Tensor, ...]:
        """Appends tokens to numbered branches. Returns each addition's hidden states."""
        tokens: list[int] = []
        positions: list[int] = []
        for branch, addition in additions.items():
            start = self._next_position.get(branch, self._start)
            self._next_position[branch] = start + len(addition)
            tokens += addition
            positions += range(start, start + len(addition))
            self._owners += [branch] * len(addition)

        device = self._text_model.device
        owners = torch.tensor(self._owners, device=device)
        old = len(owners) - len(tokens)
        visible = ((owners == SHARED) | (owners == owners[old:, None])).tril(old)
        hidden: Tensor = self._text_model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            attention_mask=visible[None, None],
            cache=self._cache,
            use_cache=True,
        ).last_hidden_state[0]
        return tuple(hidden.split([len(addition) for addition in additions.values()]))


def _cache(prefix: Prefix) -> Any:
    from transformers import DynamicCache

    return DynamicCache(prefix)
