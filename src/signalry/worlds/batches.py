"""Targets and distractors for many games at once, drawn on the device that trains on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor

from signalry.core.random import below, distinct, integers, uniform
from signalry.worlds.concepts.scheme import Groups, IndexSampler
from signalry.worlds.inputs.sources import InputSource, Views, joined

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

    def __add__(self, other: "Draw") -> "Draw":
        offset = len(self.pictures)
        return Draw(
            joined(self.pictures, other.pictures),
            torch.cat([self.items, other.items]),
            torch.cat([self.targets, other.targets + offset], 1),
            torch.cat([self.distractors, other.distractors + offset], 1),
        )


class Sampler(Protocol):
    """Draws the games of one stage. In training it draws seen concepts only."""

    @property
    def limit(self) -> int | None:
        """How many games there are, or None if they never run out."""

    def draw(
        self, games: range, sizes: Sequence[Size], rng: torch.Generator
    ) -> tuple[Tensor, list[Draw]]:
        """Each game's index into `Dataset.concepts`, and a separate set of images per size."""

    def item_name(self, item: int) -> str: ...


@dataclass(frozen=True)
class ItemSampler:
    """Draws from a fixed list of items."""

    indices: IndexSampler
    names: Sequence[str]
    source: InputSource | None = None  # None where only the items' names are wanted
    training: bool = False
    blend: bool = False  # mixup, so that agents see more classes than the data has
    limit = None

    def draw(
        self, games: range, sizes: Sequence[Size], rng: torch.Generator
    ) -> tuple[Tensor, list[Draw]]:
        targets, distractors = (list(counts) for counts in zip(*sizes, strict=True))
        concepts, wanted, others = self.indices.draw(games, sum(targets), sum(distractors), rng)
        sets = zip(wanted.split(targets, 1), others.split(distractors, 1), strict=True)
        drawn = [self._with_views(*both, rng) for both in sets]
        if self.blend:
            plain = [cast(Tensor, one.pictures).unflatten(0, (len(games), -1)) for one in drawn]
            boards = zip(drawn, mixup(plain, targets, rng), strict=True)
            drawn = [replace(one, pictures=board.flatten(0, 1)) for one, board in boards]
        return concepts, drawn

    def item_name(self, item: int) -> str:
        return self.names[item]

    def _with_views(self, targets: Tensor, distractors: Tensor, rng: torch.Generator) -> Draw:
        items = torch.cat([targets, distractors], 1).flatten()
        index = torch.arange(len(items), device=items.device).view(len(targets), -1)
        views: Views = items.new_empty(len(items), 0)
        if self.source:
            views = self.source.views(items, rng if self.training else None)
        return Draw(views, items, *index.split([targets.shape[1], distractors.shape[1]], 1))


class PooledSampler:
    """Training games that share a few images of each class or kind, which are encoded once."""

    limit = None

    def __init__(
        self,
        indices: IndexSampler,
        names: Sequence[str],
        source: InputSource,
        groups: Sequence[Sequence[int]],
        pool: int,
        device: torch.device,
    ) -> None:
        self._indices, self._names, self._source, self._pool = indices, names, source, pool
        self._groups = Groups(groups, device)
        group_of = {item: number for number, items in enumerate(groups) for item in items}
        self._group_of = torch.tensor(
            [group_of.get(n, 0) for n in range(len(names))], device=device
        )

    def draw(
        self, games: range, sizes: Sequence[Size], rng: torch.Generator
    ) -> tuple[Tensor, list[Draw]]:
        targets, distractors = (list(counts) for counts in zip(*sizes, strict=True))
        concepts, *sides = self._indices.draw(games, sum(targets), sum(distractors), rng)
        groups, kinds = self._group_of[torch.cat(sides, 1)].unique(return_inverse=True)
        size = max(self._pool, *targets)  # so that a game's targets can all differ
        pools = self._pools(groups, size, len(sizes), rng)
        columns = kinds.split(targets + distractors, 1)
        drawn = []
        for pool, own, others in zip(pools, columns, columns[len(sizes) :], strict=False):
            board = torch.cat([own, others], 1)
            places = torch.arange(board.shape[1], device=board.device)
            slots = uniform(rng, len(board), size).argsort(1)[:, places % size]
            shown = pool[board, slots]
            items, index = shown.unique(return_inverse=True)
            parts = index.split([own.shape[1], others.shape[1]], 1)
            drawn.append(Draw(self._source.views(items, rng), items, *parts))
        return concepts, drawn

    def _pools(
        self, groups: Tensor, size: int, sets: int, rng: torch.Generator
    ) -> tuple[Tensor, ...]:
        """For each set, (groups, size) items. A small group repeats items only within a set."""
        counts, wanted = self._groups.sizes[groups, None], size * sets
        plenty = distinct(rng, counts[:, 0].clamp_min(wanted), wanted)
        slots = torch.arange(wanted, device=groups.device)
        scarce = slots // size + sets * (slots % size % (counts // sets).clamp_min(1))
        chosen = torch.where(counts >= wanted, plenty, (scarce + below(rng, counts)) % counts)
        return torch.split(self._groups.member(groups[:, None], chosen), size, 1)

    def item_name(self, item: int) -> str:
        return self._names[item]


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
