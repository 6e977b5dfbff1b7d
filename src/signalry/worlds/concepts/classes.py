"""Concepts that are classes: each item belongs to one, and whole classes are held out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import torch
from torch import Tensor

from signalry.core import SignalryError
from signalry.core.random import below, distinct, integers, uniform
from signalry.core.shuffling import hashed_order
from signalry.worlds.concepts.schedule import ConceptSchedule
from signalry.worlds.concepts.scheme import Concept, Distances, Groups, IndexSampler, Stage

MOST_CLASSES_IN_A_POOL = 20  # about as many images in a step as on ShapeWorld


@dataclass(frozen=True)
class Class:
    name: str
    stage: Stage  # the split that it belongs to; training classes are the seen ones
    members: dict[str, int]  # the number of each item, by its name
    features: tuple[tuple[str, str], ...]


class ClassScheme:
    """A fifth of each training class's items are held out, to test the seen concepts on."""

    def __init__(
        self,
        classes: Sequence[Class],
        *,
        source: str,
        set_size: int,
        split_seed: int,
        split: object,
        distances: Callable[[], Mapping[str, Distances]],
        fewest_kept: int = 0,
    ) -> None:
        self.concepts = [
            Concept(one.name, "class", one.stage == "train", features=one.features)
            for one in classes
        ]
        self.split, self.distances = split, distances
        self._stages = [one.stage for one in classes]
        _check_sizes(classes, source, set_size, fewest_kept)
        self.trained, self._tested = [], []
        for one in classes:
            items = [one.members[name] for name in hashed_order(one.members, split_seed)]
            kept = max(ceil(len(items) / 5), 2 * set_size, fewest_kept)
            self.trained.append(items[kept:])
            self._tested.append(items[:kept] if one.stage == "train" else items)

    def sampler(
        self, stage: Stage, device: torch.device, *, hide_held_out: bool = False, few: bool = False
    ) -> IndexSampler:
        items = self.trained if stage == "train" else self._tested
        if few:
            classes = [number for number, own in enumerate(self._stages) if own == stage]
            return _FewClasses(torch.tensor(classes, device=device), Groups(items, device))
        return _ClassSampler(stage, self._stages, Groups(items, device), device)


def _check_sizes(classes: Sequence[Class], source: str, set_size: int, fewest_kept: int) -> None:
    """Checks class sizes by the concept game's needs, so that one split serves every game."""

    def largest_set(one: Class) -> int:
        count = len(one.members)
        return min(count // 4, (count - fewest_kept) // 2) if one.stage == "train" else count // 2

    small = sorted((one for one in classes if largest_set(one) < set_size), key=largest_set)
    if not small:
        return
    worst, needed, use = small[0], 2 * set_size, "for the teacher and the student"
    if worst.stage == "train":
        needed, use = needed + max(needed, fewest_kept), use + ", in training and in testing"
    others = f" ({len(small) - 1:,} more classes are too small)" * (len(small) > 1)
    lower = f"lower set_size to {largest_set(worst)}, " * (largest_set(worst) > 0)
    raise SignalryError(
        f"{source}: the class {worst.name!r} has {len(worst.members)} images, and set_size = "
        f"{set_size} needs {needed}, {use}{others}; {lower}add images or remove the class"
    )


class _ClassSampler:
    """Distractors are of the other classes of the same stage. No game has an item twice."""

    def __init__(
        self, stage: Stage, stages: Sequence[Stage], items: Groups, device: torch.device
    ) -> None:
        seen, unseen = ([own == wanted for own in stages] for wanted in ("train", stage))
        self._schedule = ConceptSchedule(stage, ["class"] * len(stages), seen, unseen, device)
        self._items = items
        names = sorted(set(stages))
        peers = [[n for n, own in enumerate(stages) if own == name] for name in names]
        self._peers = Groups(peers, device)
        self._group = torch.tensor(list(map(names.index, stages)), device=device)
        places = {number: place for group in peers for place, number in enumerate(group)}
        self._place = torch.tensor([places[n] for n in range(len(stages))], device=device)
        self._smallest = torch.stack([items.sizes[group].min() for group in peers])

    def draw(
        self, games: range, targets: int, distractors: int, rng: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        concepts = self._schedule.draw(games, rng)
        own, group, sizes = concepts[:, None], self._group[concepts, None], self._items.sizes
        places = below(rng, (self._peers.sizes[group] - 1).expand(-1, distractors))
        others = self._peers.member(group, places + (places >= self._place[own]))
        # Different slots, all shifted alike: two distractors of one class are never the same
        # item, and every item of a class is as likely as any other.
        slots = distinct(rng, self._smallest[group[:, 0]], distractors)
        shift = below(rng, torch.full_like(own, 2**61))
        return (
            concepts,
            self._items.member(own, distinct(rng, sizes[concepts], targets)),
            self._items.member(others, (slots + shift) % sizes[others]),
        )


@dataclass(frozen=True)
class _FewClasses:
    """Draws a batch's games from a few of the classes. Each item only stands for its class."""

    classes: Tensor
    items: Groups

    def draw(
        self, games: range, targets: int, distractors: int, rng: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        count = min(MOST_CLASSES_IN_A_POOL, len(self.classes))
        chosen = self.classes[uniform(rng, len(self.classes)).argsort()[:count]]
        items = self.items.member(chosen, torch.zeros_like(chosen))
        own = integers(rng, 0, count, len(games), 1)
        others = (own + integers(rng, 1, count, len(games), distractors)) % count
        return chosen[own[:, 0]], items[own].expand(-1, targets), items[others]
