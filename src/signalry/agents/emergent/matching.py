"""Gathers, averages and scores the features of a batch's pictures, board by board."""

import torch
from torch import Tensor

from signalry.games.boards import Inputs


def prototypes(features: Tensor, boards: Inputs, targets: Tensor) -> Tensor:
    """(games, 2, features): the mean over each board's targets, and over its distractors."""
    groups = torch.stack([targets, ~targets], 1)
    shares = groups / groups.sum(2, keepdim=True).clamp_min(1)  # a candidate set may be empty
    if not _is_pooled(boards):
        return shares @ per_place(features, boards)
    index = boards.index[:, None].expand_as(shares)
    return shares.new_zeros(len(shares), 2, len(features)).scatter_add(2, index, shares) @ features


def match(features: Tensor, boards: Inputs, query: Tensor) -> Tensor:
    """(games, places): the dot product of each game's query with each image on its board."""
    if _is_pooled(boards):
        return (query @ features.T).gather(1, boards.index)
    return (per_place(features, boards) * query[:, None]).sum(2)


def leave_one_out(features: Tensor, boards: Inputs, targets: Tensor) -> Tensor:
    """(games, places): how much more each image is like its board's targets than its distractors.

    An image and its copies are left out of the prototypes, or it could be recognised as itself.
    """
    features = features.float() - features.mean(0)
    signs = 2 * targets.float() - 1
    towards, away = prototypes(features, boards, targets).unbind(1)
    copies = (boards.index[:, :, None] == boards.index[:, None]).sum(2)
    peers = torch.where(targets, targets.sum(1, keepdim=True), (~targets).sum(1, keepdim=True))
    own = signs * copies / peers * features.square().sum(1)[boards.index]
    scores = match(features, boards, towards - away) - own
    return scores - scores.mean(1, keepdim=True)


def per_place(features: Tensor, boards: Inputs) -> Tensor:
    return features.index_select(0, boards.index.flatten()).view(*boards.index.shape, -1)


def _is_pooled(boards: Inputs) -> bool:
    """With few pictures on many boards, one product over all pictures beats copying them."""
    return len(boards.pictures) <= 16 * boards.index.shape[1]
