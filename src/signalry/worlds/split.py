"""What an experiment never trains on. It is drawn once, stored with the folder, and read back."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, Self, TypeVar

from signalry.core.shuffling import hashed_order

T = TypeVar("T")

USUAL_SHARE = 0.2
_KEYS = ("held_out", "validation_classes", "held_out_items")
# For each item whose image an earlier one has too, that one's name. Asking reads every image.
Twins = Callable[[], Mapping[str, str]]


@dataclass(frozen=True)
class Split:
    """Held-out concepts and items, by name."""

    concepts: frozenset[str] = frozenset()
    validation: frozenset[str] = frozenset()  # the held-out classes that are not for the test
    items: frozenset[str] = frozenset()  # with all those of a held-out kind or class

    def manifest_fields(self) -> dict[str, list[str]]:
        return dict(zip(_KEYS, map(sorted, vars(self).values()), strict=True))

    @classmethod
    def in_manifest(cls, manifest: Mapping[str, Any]) -> Self | None:
        stored = all(key in manifest for key in _KEYS)
        return cls(*(frozenset(manifest[key]) for key in _KEYS)) if stored else None


@dataclass(frozen=True)
class SplitPlan:
    """How a world is to be split. Worlds say what their concepts and kinds are, and this draws.

    Whatever `stored` has decided is not drawn again.
    """

    seed: int = 0
    single_objects: bool = False  # games are about one object, not about a concept's examples
    size: int = 5  # each side must have enough items for a board with this many distractors
    of_concepts: bool = True  # if not, only items are held out
    # A run's own choices: a share, or names and rules; and "uniform", "zipf" or an attribute.
    held_out: float | tuple[str, ...] | None = None
    frequencies: str = "uniform"
    stored: Split | None = None
    # No model learns from these pictures, so they are shown as given and need no usable attributes.
    people_alone: bool = False

    def stored_among(self, concepts: Iterable[str]) -> frozenset[str] | None:
        """Which of these the stored split holds out. None if it is about other concepts."""
        if self.stored is None:
            return None
        found = self.stored.concepts.intersection(concepts)
        return found if found or not self.stored.concepts else None

    def concepts_to_hold_out(self, strata: Iterable[Sequence[str]]) -> frozenset[str]:
        """The same share of each stratum's names, rounded up."""
        share = self.held_out if isinstance(self.held_out, float) else USUAL_SHARE
        chosen: set[str] = set()
        for names in strata:
            count = ceil(round(share * len(names), 6))  # 0.07 * 100 is a little over 7
            chosen.update(hashed_order(names, self.seed)[:count])
        return frozenset(chosen)

    def classes_to_hold_out(self, classes: Sequence[str], official: Split | None) -> Split:
        """The data's own parts, or else a fifth each, and at least two, to validate and test."""
        if self.stored and (unseen := self.stored_among(classes)) is not None:
            return Split(unseen, unseen & self.stored.validation)
        order, fifth = hashed_order(classes, self.seed), max(2, len(classes) // 5)
        return official or Split(frozenset(order[: 2 * fifth]), frozenset(order[fifth : 2 * fifth]))

    def items_alone(
        self, names: Sequence[str], kind: Callable[[str], str], twins: Twins
    ) -> frozenset[str]:
        """Where no concept is held out: a fifth of each kind, and at least enough for one board."""
        originals = hashed_order((name for name in names if name not in twins()), self.seed)
        ranks: dict[str, float] = {}
        for group in grouped(originals, kind):
            ranks |= {name: (place + 0.5) / len(group) for place, name in enumerate(group)}
        count = min(max(ceil(len(ranks) / 5), self.size + 1), len(ranks) // 2)
        return _with_twins(sorted(ranks, key=ranks.__getitem__)[:count], twins)

    def items_to_hold_out(
        self, groups: Iterable[tuple[Sequence[str], int]], twins: Twins
    ) -> frozenset[str]:
        """So many items of each group, unless the stored split has divided it already.

        Equal images stay on one side. A group keeps one for training unless all are asked for.
        """
        stored = set(self.stored.items if self.stored else ())
        known, chosen = frozenset(stored), set[str]()
        for names, count in groups:
            if count >= len(names):
                chosen.update(names)
            elif known.isdisjoint(names) or known.issuperset(names):
                stored.difference_update(names)  # they were held out whole for another concept
                order = hashed_order((twins().get(n, n) for n in names if count), self.seed)
                chosen.update(set(order[:count]) - set(order[-1:]))
        return frozenset(stored | chosen) | _with_twins(chosen - known, twins)


def _with_twins(names: Collection[str], twins: Twins) -> frozenset[str]:
    """These items, and every other that has one of their images."""
    first = twins() if names else {}
    originals = {first.get(name, name) for name in names}
    return frozenset(originals.union(name for name in first if first[name] in originals))


def grouped(things: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    """Those with equal keys together, in the order in which they come."""
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return list(groups.values())


def fifth_of(count: int) -> int:
    """How many of a kind's items are kept for tests. A lone one serves every stage."""
    return ceil(count / 5) if count > 1 else 0


def trained_and_tested(
    groups: Sequence[Sequence[int]], names: Sequence[str], split: Split
) -> tuple[list[Sequence[int]], list[Sequence[int]]]:
    """Each group's items for training and for tests. A group that is not divided serves both."""
    trained = [[n for n in own if names[n] not in split.items] or own for own in groups]
    tested = [[n for n in own if names[n] in split.items] or own for own in groups]
    return trained, tested
