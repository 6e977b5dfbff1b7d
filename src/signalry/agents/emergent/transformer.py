"""A causal Transformer that can go on from a prefix. PyTorch's own layers keep no past."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

Past = list[Tensor]  # each layer's keys and values: (2, games, heads, positions, size)


class _Layer(nn.Module):
    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.project = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 3 * hidden))
        self.merge = nn.Linear(hidden, hidden)
        self.mlp = nn.Sequential(
            nn.LayerNorm(hidden),
            nn.Linear(hidden, 4 * hidden),
            nn.GELU(),
            nn.Linear(4 * hidden, hidden),
        )

    def forward(self, tokens: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        parts = self.project(tokens).unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        known = parts[1:] if past is None else torch.cat([past, parts[1:]], 3)
        seen = scaled_dot_product_attention(parts[0], known[0], known[1], is_causal=past is None)
        tokens = tokens + self.merge(seen.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens), known


class Transformer(nn.Module):
    """Pre-norm, with learned positions and no dropout."""

    def __init__(self, hidden: int, layers: int, heads: int, length: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(length, hidden))
        self.layers = nn.ModuleList(_Layer(hidden, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(hidden)

    def forward(self, tokens: Tensor, past: Past | None = None) -> tuple[Tensor, Past]:
        """Takes (games, positions, hidden) tokens from the start, or the one after `past`."""
        start = past[0].shape[3] if past else 0
        tokens, known = tokens + self.positions[start : start + tokens.shape[1]], []
        for number, layer in enumerate(self.layers):
            tokens, own = layer(tokens, past[number] if past else None)
            known.append(own)
        return self.norm(tokens), known
