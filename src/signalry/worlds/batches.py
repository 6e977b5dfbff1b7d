"""Targets and distractors for many games at once, drawn on the device that trains on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import torch
from torch import Tensor

from signalry.core.device import CPU
from signalry.core.random import below, distinct, integers, uniform
from signalry.worlds.concepts.scheme import Groups, IndexSampler, Indices
from signalry.worlds.inputs.sources import Viewer, Views, joined

_MOST_OWN = 0.8  # largest weight of the item that a target or distractor is mixed with
_MOST_SHARED = 0.4  # largest weight of the item that a whole game is mixed with


class Size(NamedTuple):
    targets: int
    distractors: int


@dataclass(frozen=True)
class Draw:
    """Targets and distractors for a batch of games, as indices into `pictures`."""

    pictures: Views
    items: Tensor  # (pictures,): the item that each shows, for `Sampler.item_name`
    targets: Tensor  # (games, targets)
    distractors: Tensor  # (games, distractors)

    @classmethod
    def of(cls, boards: Tensor, targets: int, views: Viewer, rng: torch.Generator | None) -> "Draw":
        """A picture for each place of (games, places) boards, which have their targets first."""
        items = boards.flatten()
        index = torch.arange(len(items), device=items.device).view(boards.shape)
        return cls(views(items, rng), items, index[:, :targets], index[:, targets:])

    def __add__(self, other: "Draw") -> "Draw":
        offset = len(self.pictures)
        return Draw(
            joined(self.pictures, other.pictures),
            torch.cat([self.items, other.items]),
            torch.cat([self.targets, other.targets + offset], 1),
            torch.cat([self.distractors, other.distractors + offset], 1),
        )


Drawn = tuple[Tensor, list[Draw]]


class Sampler(NamedTuple):
    """Draws the games of one stage. In training it draws seen concepts only."""

    # Gives each game's index into `Dataset.concepts`, and a separate set of images for each size.
    draw: Callable[[range, Sequence[Size], torch.Generator], Drawn]
    item_name: Callable[[int], str]
    limit: int | None = None  # how many games there are, if they run out


@dataclass
class ItemSampler:
    """Draws from a fixed list of items."""

    indices: IndexSampler
    views: Viewer
    training: bool = False
    blend: bool = False  # mixup, so that agents see more classes than the data has

    def __call__(self, games: range, sizes: Sequence[Size], rng: torch.Generator) -> Drawn:
        concepts, boards = _boards(self.indices, games, sizes, rng)
        targets = [size.targets for size in sizes]
        own = rng if self.training else None
        drawn = [Draw.of(*both, self.views, own) for both in zip(boards, targets, strict=True)]
        if self.blend:
            plain = [cast(Tensor, one.pictures).unflatten(0, (len(games), -1)) for one in drawn]
            mixed = zip(drawn, mixup(plain, targets, rng), strict=True)
            drawn = [replace(one, pictures=board.flatten(0, 1)) for one, board in mixed]
        return concepts, drawn


@dataclass
class PooledSampler:
    """Training games that share a few images of each class or kind, which are encoded once."""

    indices: IndexSampler
    views: Viewer
    groups: Groups
    pool: int

    def __call__(self, games: range, sizes: Sequence[Size], rng: torch.Generator) -> Drawn:
        concepts, boards = _boards(self.indices, games, sizes, rng)
        groups, kinds = self.groups.group_of[torch.cat(boards, 1)].unique(return_inverse=True)
        size = max(self.pool, *(one.targets for one in sizes))  # so that targets can all differ
        pools, drawn = self._pools(groups, size, len(sizes), rng), []
        columns = kinds.split(list(map(sum, sizes)), 1)
        for pool, board, counts in zip(pools, columns, sizes, strict=True):
            places = torch.arange(board.shape[1], device=board.device)
            slots = uniform(rng, len(board), size).argsort(1)[:, places % size]
            items, index = pool[board, slots].unique(return_inverse=True)
            drawn.append(Draw(self.views(items, rng), items, *index.split(list(counts), 1)))
        return concepts, drawn

    def _pools(self, groups: Tensor, size: int, sets: int, rng: torch.Generator) -> list[Tensor]:
        """For each set, (groups, size) items. A small group repeats items only within a set."""
        counts, wanted = self.groups.sizes[groups, None], size * sets
        plenty = distinct(rng, counts[:, 0].clamp_min(wanted), wanted)
        slots = torch.arange(wanted, device=groups.device)
        scarce = slots // size + sets * (slots % size % (counts // sets).clamp_min(1))
        chosen = torch.where(counts >= wanted, plenty, (scarce + below(rng, counts)) % counts)
        return list(self.groups.member(groups[:, None], chosen).split(size, 1))


def _boards(
    indices: IndexSampler, games: range, sizes: Sequence[Size], rng: torch.Generator
) -> tuple[Tensor, list[Tensor]]:
    """Each game's concept, and for each size the (games, places) items, with the targets first."""
    targets, distractors = (list(counts) for counts in zip(*sizes, strict=True))
    concepts, wanted, others = indices(games, sum(targets), sum(distractors), rng)
    sets = zip(wanted.split(targets, 1), others.split(distractors, 1), strict=True)
    return concepts, [torch.cat(both, 1) for both in sets]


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


class BoardSampler:
    """Boards of the ref game in a study or with people. Any of their items may be the target."""

    def boards(self, count: int, size: int, rng: torch.Generator) -> Tensor:
        """(count, size) numbers of items."""
        raise NotImplementedError

    def __call__(self, games: range, targets: int, others: int, rng: torch.Generator) -> Indices:
        """Such a game has no concept, so its target stands in for one."""
        boards = self.boards(len(games), targets + others, rng)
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
