"""Seeded random streams, and draws that never make a GPU wait for the host."""

import hashlib

import torch
from torch import Tensor


def stream(device: torch.device, *name: int | str) -> torch.Generator:
    """The random stream with this name, such as (seed, "train", step).

    Streams are named and never continued, so a resumed run needs no saved random state.
    """
    digest = hashlib.blake2b(repr(name).encode(), digest_size=8).digest()
    return torch.Generator(device).manual_seed(int.from_bytes(digest) >> 1)


def uniform(rng: torch.Generator, *shape: int) -> Tensor:
    return torch.rand(shape, generator=rng, device=rng.device)


def integers(rng: torch.Generator, low: int, high: int, *shape: int) -> Tensor:
    """Uniform from `low` up to, but not including, `high`."""
    return torch.randint(low, high, shape, generator=rng, device=rng.device)


def cumulative(weights: Tensor) -> Tensor:
    """Weights along the last axis as a table for `choose`. It ends at exactly 1."""
    totals = weights.double().cumsum(-1)
    return (totals / totals[..., -1:]).float()


def choose(rng: torch.Generator, table: Tensor, count: int) -> Tensor:
    """`count` indices, with replacement, for each row of a `cumulative` table."""
    return torch.searchsorted(table, uniform(rng, *table.shape[:-1], count), right=True)
