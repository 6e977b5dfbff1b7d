"""Concepts that are classes: each item belongs to one, and whole classes are held out."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import torch

from signalry.core import SignalryError
from signalry.core.random import below, distinct, integers, uniform
from signalry.worlds.concepts.scheme import (
    Concept,
    ConceptSchedule,
    Groups,
    IndexSampler,
    Indices,
    Scheme,
    Stage,
    Unsplit,
    concept_weights,
)
from signalry.worlds.split import Split, grouped, trained_and_tested

MOST_CLASSES_IN_A_POOL = 20  # about as many images in a step as on ShapeWorld


class Class(NamedTuple):
    name: str
    members: Sequence[int]  # the numbers of its items
    features: tuple[tuple[str, str], ...]


class ClassScheme(Scheme):
    """A fifth of each training class's items are held out, to test the seen concepts on."""

    def __init__(
        self,
        given: Unsplit,
        classes: Sequence[Class],
        official: Split | None = None,
        fewest_kept: int = 0,
    ) -> None:
        """`official` has the data's own parts."""
        source, names, plan, twins = given
        parts = plan.classes_to_hold_out([one.name for one in classes], official)
        stages: dict[str, Stage] = {one.name: "train" for one in classes}
        stages |= dict.fromkeys(parts.concepts, "test")
        stages |= dict.fromkeys(parts.validation, "validation")
        self.concepts = [
            Concept(one.name, "class", one.name not in parts.concepts, features=one.features)
            for one in classes
        ]
        self.identity = sorted(stages.items())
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

    def sampler(self, stage: Stage, device: torch.device, *, hide: bool = False) -> IndexSampler:
        """Distractors are of the other classes of the same stage. No game has an item twice."""
        stages, members = self._stages, self.trained if stage == "train" else self._tested
        part: Stage = "test" if stage == "unseen" else stage
        smallest = min(self._played(part), key=lambda number: len(members[number]))
        seen, unseen = ([own == wanted for own in stages] for wanted in ("train", part))
        weights = concept_weights(["class"] * len(stages), seen, unseen)
        schedule, items = ConceptSchedule(stage, weights, device), Groups(members, device)
        by_stage = grouped(range(len(stages)), stages.__getitem__)
        where = {n: (row, place) for row, own in enumerate(by_stage) for place, n in enumerate(own)}
        groups, places = torch.tensor([where[n] for n in range(len(stages))], device=device).T
        peers = Groups(by_stage, device)
        fewest = torch.stack([items.sizes[own].min() for own in by_stage])

        def draw(games: range, targets: int, distractors: int, rng: torch.Generator) -> Indices:
            if (count := len(members[smallest])) < (needed := max(targets, distractors)):
                raise SignalryError(
                    f"{self._source}: the class {self.concepts[smallest].name!r} has {count} "
                    f"images in the split's {part} part, and these boards need {needed}; lower "
                    "set_size or board, or add images that are not copies"
                )
            concepts = schedule.draw(games, rng)
            own, group = concepts[:, None], groups[concepts, None]
            chosen = below(rng, (peers.sizes[group] - 1).expand(-1, distractors))
            others = peers.member(group, chosen + (chosen >= places[own]))
            # Different slots, all shifted alike: two distractors of one class are never the same
            # item, and every item of a class is as likely as any other.
            slots = distinct(rng, fewest[group[:, 0]], distractors)
            shift = below(rng, torch.full_like(own, 2**61))
            wanted = items.member(own, distinct(rng, items.sizes[concepts], targets))
            return concepts, wanted, items.member(others, (slots + shift) % items.sizes[others])

        return draw

    def pooled_sampler(self, device: torch.device, *, hide: bool) -> IndexSampler:
        """Draws a batch's games from a few of the classes."""
        classes = torch.tensor(self._played("train"), device=device)
        firsts = Groups(self.trained, device).member(classes, torch.zeros_like(classes))
        count = min(MOST_CLASSES_IN_A_POOL, len(classes))

        def draw(games: range, targets: int, distractors: int, rng: torch.Generator) -> Indices:
            chosen = uniform(rng, len(classes)).argsort()[:count]
            own = integers(rng, 0, count, len(games), 1)
            others = (own + integers(rng, 1, count, len(games), distractors)) % count
            items = firsts[chosen]
            return classes[chosen][own[:, 0]], items[own].expand(-1, targets), items[others]

        return draw

    def _played(self, part: Stage) -> list[int]:
        if 1 in map(self._stages.count, ("train", part)):
            raise SignalryError(
                f"{self._source} has only one class of a part of the stored split, and a game "
                "needs two; put back the classes that the split was made with"
            )
        return [number for number, own in enumerate(self._stages) if own in ("train", part)]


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
