"""Joint inference, for any kind of message: one score, and a bounded search over sets.

A set is a boolean row over a board's places. A listener that judges each place alone gives
(games, places) logits, and so a probability to every set.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def joint(listener: Tensor, speaker: Tensor, weight: float) -> Tensor:
    """weight * log P_l(t | I, u) + (1 - weight) * log P_s(u | I, t), for either role."""
    return weight * listener + (1 - weight) * speaker


def set_log_probability(logits: Tensor, sets: Tensor) -> Tensor:
    """log P_l of each set. The two broadcast, and their last axis, the places, is summed."""
    return logsigmoid(torch.where(sets, logits, -logits)).sum(-1)


def likeliest_sets(logits: Tensor, count: int) -> Tensor:
    """Each game's `count` likeliest sets, best first: (games, count or all there are, places).

    A beam over the places, which is exact because they are independent.
    """
    flips = torch.zeros_like(logits, dtype=torch.bool)[:, None]
    costs = torch.zeros_like(logits[:, :1])
    games = torch.arange(len(logits), device=logits.device)[:, None]
    for place, cost in enumerate(logits.abs().unbind(1)):
        width = costs.shape[1]
        costs, order = torch.cat([costs, costs + cost[:, None]], 1).sort(dim=1, stable=True)
        costs, order = costs[:, :count], order[:, :count]
        flips = flips[games, order % width]
        flips[..., place] = order >= width
    return (logits > 0)[:, None] ^ flips


def margins(sets: Tensor, scores: Tensor) -> Tensor:
    """Turns (games, K, places) sets and their (games, K) scores back into logits for places.

    Each is the best score with that place minus the best without it, so the positive ones are
    the best set. Where all the sets agree, it is infinite.
    """
    within, without = (torch.where(s, scores[..., None], -torch.inf).amax(1) for s in (sets, ~sets))
    return within - without
