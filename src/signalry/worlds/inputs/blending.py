"""Mixup for feature vectors in training, so that agents see more classes than the data has."""

from collections.abc import Sequence

import torch
from torch import Tensor

from signalry.core.random import integers, uniform

_MOST_OWN = 0.8  # largest weight of the item that a target or distractor is mixed with
_MOST_SHARED = 0.4  # largest weight of the item that a whole game is mixed with


def mixup(boards: Sequence[Tensor], targets: Sequence[int], rng: torch.Generator) -> list[Tensor]:
    """Mixes (games, places, features) boards of the same games, each with its targets first.

    A game's targets all move towards one random item, which makes a new class, and each
    distractor towards another. Then all move towards one more, which makes the classes alike.
    """
    games, _, features = boards[0].shape
    mean = boards[0].mean((0, 1))
    pool = (boards[0] - mean).view(-1, features)
    mean_norm = pool.norm(dim=1).mean()

    def others(places: int) -> Tensor:
        rows = integers(rng, 0, len(pool), games * places)
        return pool.index_select(0, rows).view(games, places, features)

    for_targets, for_all = others(1), others(1)
    own, shared = (most * uniform(rng, games, 1, 1) for most in (_MOST_OWN, _MOST_SHARED))
    results = []
    for board, count in zip(boards, targets, strict=True):
        partners = torch.cat([for_targets.expand(-1, count, -1), others(board.shape[1] - count)], 1)
        moved = (board - mean).lerp(partners, own).lerp(for_all, shared)
        # A blend lies nearer the mean than real items do.
        length = moved.norm(dim=2, keepdim=True).mean(1, keepdim=True).clamp_min(1e-12)
        results.append(mean + moved * (mean_norm / length))
    return results
