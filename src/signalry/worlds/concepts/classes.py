"""Concepts that are classes: each item belongs to one, and whole classes are held out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

import torch
from torch import Tensor

from signalry.core import SignalryError
from signalry.core.random import below, distinct, integers, uniform
from signalry.worlds.concepts.scheme import (
    Concept,
    ConceptSchedule,
    Distances,
    Groups,
    IndexSampler,
    Stage,
)
from signalry.worlds.split import Split, SplitPlan, Twins, trained_and_tested

MOST_CLASSES_IN_A_POOL = 20  # about as many images in a step as on ShapeWorld


@dataclass(frozen=True)
class Class:
    name: str
    members: Sequence[int]  # the numbers of its items
    features: tuple[tuple[str, str], ...]


class ClassScheme:
    """A fifth of each training class's items are held out, to test the seen concepts on."""

    def __init__(
        self,
        classes: Sequence[Class],
        names: Sequence[str],
        plan: SplitPlan,
        twins: Twins,
        *,
        source: str,
        distances: Callable[[], Mapping[str, Distances]],
        official: Split | None = None,
        identity: str | None = None,
        fewest_kept: int = 0,
    ) -> None:
        """`official` has the data's own parts. Without `identity`, the classes' parts are that."""
        parts = plan.classes_to_hold_out([one.name for one in classes], official)
        stages: dict[str, Stage] = {one.name: "train" for one in classes}
        stages |= dict.fromkeys(parts.concepts, "test")
        stages |= dict.fromkeys(parts.validation, "validation")
        self.concepts = [
            Concept(one.name, "class", one.name not in parts.concepts, features=one.features)
            for one in classes
        ]
        self.identity, self.distances = identity or sorted(stages.items()), distances
        self._stages, self._source = list(stages.values()), source
        if plan.stored is None:
            _check_sizes(classes, parts.concepts, source, plan.size, fewest_kept)

        def kept(one: Class) -> int:
            count = len(one.members)
            wanted = max(ceil(count / 5), 2 * plan.size, fewest_kept)
            return count if one.name in parts.concepts else min(wanted, count - 1)

        groups = (([names[n] for n in one.members], kept(one)) for one in classes)
        self.split = replace(parts, items=plan.items_to_hold_out(groups, twins))
        members = [one.members for one in classes]
        self.trained, self._tested = trained_and_tested(members, names, self.split)
        for one in classes:
            untrained = all(names[n] in self.split.items for n in one.members)
            if untrained and one.name not in parts.concepts:
                raise SignalryError(
                    f"{source}: every image of the class {one.name!r} is held out, or is a copy of "
                    "one that is; remove the copies, or the class"
                )

    def sampler(
        self, stage: Stage, device: torch.device, *, hide_held_out: bool = False, few: bool = False
    ) -> IndexSampler:
        items = self.trained if stage == "train" else self._tested
        part: Stage = "test" if stage == "unseen" else stage
        played = [number for number, own in enumerate(self._stages) if own in ("train", part)]
        if 1 in map(self._stages.count, ("train", part)):
            raise SignalryError(
                f"{self._source} has only one class of a part of the stored split, and a game "
                "needs two; put back the classes that the split was made with"
            )
        if few:
            return _FewClasses(torch.tensor(played, device=device), Groups(items, device))
        smallest = min(played, key=lambda number: len(items[number]))
        fewest = len(items[smallest]), f"{self._source}: the class {self.concepts[smallest].name!r}"
        return _ClassSampler(stage, part, self._stages, Groups(items, device), fewest, device)


def _check_sizes(
    classes: Sequence[Class], unseen: frozenset[str], source: str, set_size: int, fewest_kept: int
) -> None:
    """Checks class sizes by the concept game's needs, so that one split serves every game."""

    def largest_set(one: Class) -> int:
        count = len(one.members)
        return count // 2 if one.name in unseen else min(count // 4, (count - fewest_kept) // 2)

    small = sorted((one for one in classes if largest_set(one) < set_size), key=largest_set)
    if not small:
        return
    worst, needed, use = small[0], 2 * set_size, "for the teacher and the student"
    if worst.name not in unseen:
        needed, use = needed + max(needed, fewest_kept), use + ", in training and in testing"
    others = f" ({len(small) - 1:,} more classes are too small)" if len(small) > 1 else ""
    lower = f"lower set_size to {largest_set(worst)}, " if largest_set(worst) > 0 else ""
    raise SignalryError(
        f"{source}: the class {worst.name!r} has {len(worst.members)} images, and set_size = "
        f"{set_size} needs {needed}, {use}{others}; {lower}add images or remove the class"
    )


class _ClassSampler:
    """Distractors are of the other classes of the same stage. No game has an item twice."""

    def __init__(
        self,
        stage: Stage,
        part: Stage,
        stages: Sequence[Stage],
        items: Groups,
        fewest: tuple[int, str],
        device: torch.device,
    ) -> None:
        """`fewest` is the number of items of the smallest class that is played, and its name."""
        self._part, self._fewest = part, fewest
        seen, unseen = ([own == wanted for own in stages] for wanted in ("train", part))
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
        count, name = self._fewest
        if count < (needed := max(targets, distractors)):
            raise SignalryError(
                f"{name} has {count} images in the split's {self._part} part, and these boards "
                f"need {needed}; lower set_size or board, or add images that are not copies"
            )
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
