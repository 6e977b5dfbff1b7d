"""Seeded random streams, and draws that never make a GPU wait for the host."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from signalry.core.device import gpu_count


def stream(device: torch.device, *name: int | str) -> torch.Generator:
    """The random stream with this name, such as (seed, "train", step).

    Streams are named and never continued, so a resumed run needs no saved random state.
    """
    return torch.Generator(device).manual_seed(_seed(name))


def numpy_stream(*name: int | str) -> np.random.Generator:
    return np.random.default_rng(_seed(name))


@contextmanager
def seeded(*name: int | str) -> Iterator[None]:
    """Seeds torch's global generator, which layers use, and restores its state afterwards."""
    # `torch.manual_seed` takes a millisecond, to note a traceback for each kind of absent GPU.
    seed = (
        torch.manual_seed
        if torch.accelerator.is_available()
        else torch.default_generator.manual_seed
    )
    with torch.random.fork_rng(devices=range(gpu_count())):
        seed(_seed(name))
        yield


def _seed(name: tuple[int | str, ...]) -> int:
    return int.from_bytes(hashlib.blake2b(repr(name).encode(), digest_size=8).digest()) >> 1


def uniform(rng: torch.Generator, *shape: int) -> Tensor:
    return torch.rand(shape, generator=rng, device=rng.device)


def dropout_from(values: Tensor, share: float, rng: torch.Generator) -> Tensor:
    """Dropout, from a named stream. The mask stays in floats, which is quicker than booleans."""
    return values * uniform(rng, *values.shape).ge_(share).div_(1 - share) if share else values


def integers(rng: torch.Generator, low: int, high: int, *shape: int) -> Tensor:
    """Uniform integers from `low` up to, but not including, `high`."""
    return torch.randint(low, high, shape, generator=rng, device=rng.device)


def cumulative(weights: Tensor) -> Tensor:
    """Weights along the last axis as a table for `choose`. It ends at exactly 1."""
    totals = weights.cumsum(-1, dtype=torch.float32 if weights.is_mps else torch.float64)
    return (totals / totals[..., -1:]).float()


def choose(rng: torch.Generator, table: Tensor, count: int) -> Tensor:
    """`count` indices, with replacement, for each row of a `cumulative` table."""
    return torch.searchsorted(table, uniform(rng, *table.shape[:-1], count), right=True)


def below(rng: torch.Generator, limits: Tensor) -> Tensor:
    """For each limit, a whole number from 0 up to, but not including, it."""
    return integers(rng, 0, 2**62, *limits.shape) % limits


def distinct(rng: torch.Generator, limits: Tensor, count: int) -> Tensor:
    """For each of (rows,) limits, `count` different numbers below it, in a random order.

    Floyd's algorithm, whose work does not grow with the limits.
    """
    highest = limits[:, None] - count + torch.arange(count, device=limits.device)
    chosen = below(rng, highest + 1)
    for place in range(1, count):
        taken = (chosen[:, :place] == chosen[:, place, None]).any(1)
        chosen[:, place] = torch.where(taken, highest[:, place], chosen[:, place])
    return chosen.gather(1, uniform(rng, *chosen.shape).argsort(1))
