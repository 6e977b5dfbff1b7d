"""Which named items share a board of the ref game, in a study or with people."""

from collections.abc import Sequence

import torch
from torch import Tensor

from signalry.core.device import CPU
from signalry.core.random import distinct, integers, uniform
from signalry.worlds.concepts.scheme import Groups


class BoardSampler:
    """An `IndexSampler` for boards on which each item is as likely as any to be the target."""

    def boards(self, count: int, size: int, rng: torch.Generator) -> Tensor:
        """(count, size) numbers of items."""
        raise NotImplementedError

    def draw(
        self, games: range, targets: int, distractors: int, rng: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Such a game has no concept, so its target stands in for one."""
        boards = self.boards(len(games), targets + distractors, rng)
        boards = boards.gather(1, uniform(rng, *boards.shape).argsort(1))
        return boards[:, 0], boards[:, :targets], boards[:, targets:]


class DifferentKinds(BoardSampler):
    """No item is twice on a board, and a kind only if there are too few kinds."""

    def __init__(self, kinds: Sequence[Sequence[int]]) -> None:
        self._items, self._kinds = Groups(kinds, CPU), len(kinds)

    def boards(self, count: int, size: int, rng: torch.Generator) -> Tensor:
        kinds = distinct(rng, torch.full((count,), self._kinds), min(size, self._kinds))
        boards = self._items.any_member(kinds, rng)
        while boards.shape[1] < size:
            more = boards[:, :1]
            while (taken := (boards == more).any(1, keepdim=True)).any():
                kinds = integers(rng, 0, self._kinds, count, 1)
                more = torch.where(taken, self._items.any_member(kinds, rng), more)
            boards = torch.cat([boards, more], 1)
        return boards


class GivenBoards(BoardSampler):
    """Each is one of these, which are all of the size that is asked for."""

    def __init__(self, boards: Sequence[Sequence[int]]) -> None:
        self._boards = torch.tensor(boards)

    def boards(self, count: int, size: int, rng: torch.Generator) -> Tensor:
        return self._boards[integers(rng, 0, len(self._boards), count)]
