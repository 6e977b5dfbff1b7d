"""Concepts that each name one kind of item, with frequencies and a split that the user chooses.

Unlike rules, they need no table of concepts by kinds, so there can be a million.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from signalry.core import SignalryError, warn
from signalry.core.random import integers
from signalry.worlds.concepts.logic import Mask
from signalry.worlds.concepts.scheme import (
    UNSEEN_PATTERN,
    Concept,
    Groups,
    IndexSampler,
    Indices,
    Scheme,
    Stage,
    Unsplit,
)
from signalry.worlds.item import Attributes
from signalry.worlds.split import Split, SplitPlan, fifth_of, trained_and_tested

_RESOLUTION = 2**52  # of a frequency; float32 could not tell a million apart
_CACHED_CONCEPTS = 2**14


class KindConcepts(Sequence[Concept]):
    """Each is made when it is asked for."""

    def __init__(self, kinds: Attributes, unseen: Mask) -> None:
        self._kinds, self._unseen = kinds, unseen
        pairs = zip(kinds.names, kinds.values, strict=True)
        self._features = [[(name, f"{name}={value}") for value in own] for name, own in pairs]
        self._made = lru_cache(_CACHED_CONCEPTS)(self._make)

    def __len__(self) -> int:
        return len(self._unseen)

    def __getitem__(self, number: Any) -> Any:
        return self._made(number)

    def _make(self, number: int) -> Concept:
        codes = self._kinds.codes[number].tolist()
        features = tuple(map(list.__getitem__, self._features, codes))
        name = " and ".join([literal for _, literal in features])
        return Concept(name, "object", not self._unseen[number], features=features)


class KindScheme(Scheme):
    """Some kinds are held out whole, and a fifth of each other kind's items.

    It has no distances, since their matrix would be too large: topsim compares attributes.
    """

    def __init__(
        self,
        given: Unsplit,
        kinds: Attributes,
        kind_of: NDArray[np.int64],
        identity: object,
        counts: Sequence[float] | None = None,
    ) -> None:
        """`kind_of` and `counts` have an entry for each item."""
        source, names, plan, twins = given
        formulas = kinds.formulas()
        if (stored := plan.stored_among(formulas)) is None:
            unseen = _held_out(kinds, kind_of, names, plan)
        else:
            unseen = np.array([formula in stored for formula in formulas])
        # A million kinds of one item each, in their own order, need no lists of members.
        alone = np.array_equal(kind_of, np.arange(len(names)))
        members = [] if alone else members_of(kind_of)
        pairs = zip(members, unseen, strict=False)
        groups = [([names[n] for n in own], fifth_of(len(own))) for own, out in pairs if not out]
        whole = list(compress(names, unseen[kind_of]))
        items = plan.items_to_hold_out([(whole, len(whole)), *groups], twins)
        if stored is None:  # a kind that is left with only copies of held-out images goes too
            unseen |= np.bincount(kind_of, [name not in items for name in names]) == 0
        if alone:  # rows may have moved since the split was stored, so the kinds decide
            items = frozenset(compress(names, unseen))
        self.split = Split(frozenset(compress(formulas, unseen)), items=items)
        self.trained, self._tested = trained_and_tested(members, names, self.split)
        self._weights = np.ones(len(unseen))
        if counts is not None:
            self._weights = np.bincount(kind_of, counts).astype(np.float64)
        elif plan.frequencies == "zipf":
            self._weights /= self._weights.cumsum()
        if (~unseen).sum() < 2:
            raise SignalryError(
                f"held_out leaves {(~unseen).sum()} of the {len(unseen):,} kinds of {source} for "
                "training, which needs 2; hold out fewer"
            )
        for side, own in (("training", ~unseen), ("held-out", unseen)):
            if own.any() and not self._weights[own].any():
                raise SignalryError(f"{source}: every {side} item has the frequency 0")
        self.concepts, self.identity, self._unseen = KindConcepts(kinds, unseen), identity, unseen

    def sampler(self, stage: Stage, device: torch.device, *, hide: bool = False) -> IndexSampler:
        """Targets are drawn by their frequencies, and distractors evenly from the other kinds."""
        members, unseen = self.trained if stage == "train" else self._tested, self._unseen
        items = Groups(members, device) if members else None
        sides = (~unseen, unseen if unseen.any() else ~unseen)
        totals = np.cumsum([self._weights * side for side in sides], 1)
        # One table for both sides: the held-out side's bounds follow the other's.
        limits = (totals / totals[:, -1:] * _RESOLUTION).astype(np.int64)
        limits[1] += _RESOLUTION
        allowed = ~unseen if hide else np.ones_like(unseen)
        tables = limits.ravel(), np.flatnonzero(allowed), allowed.cumsum() - 1
        bounds, shown, place = (torch.from_numpy(table).to(device) for table in tables)
        pattern = torch.tensor(UNSEEN_PATTERN[stage], device=device)

        def draw(games: range, targets: int, distractors: int, rng: torch.Generator) -> Indices:
            turns = torch.arange(games.start, games.stop, device=rng.device) % len(pattern)
            drawn = pattern[turns] * _RESOLUTION + integers(rng, 0, _RESOLUTION, len(games))
            concepts = torch.searchsorted(bounds, drawn, right=True) % len(place)
            others = integers(rng, 0, len(shown) - 1, len(games), distractors)
            others = shown[others + (others >= place[concepts, None])]
            chosen = torch.cat([concepts[:, None].expand(-1, targets), others], 1)
            if items:
                chosen = items.any_member(chosen, rng)
            return concepts, chosen[:, :targets], chosen[:, targets:]

        return draw


def one_concept_each(given: Unsplit, counts: Sequence[float] | None = None) -> KindScheme:
    """For items with no classes and no attributes, each of which can only be a target alone."""
    if not given.plan.single_objects:
        raise SignalryError(
            f"{given.source} has no classes and no attribute that varies, so no concept can be "
            "made for a game of sets; play game = 'ref'"
        )
    names, own = list(given.names), np.arange(len(given.names))
    return KindScheme(given, Attributes(["item"], [names], own[:, None]), own, names, counts)


def _held_out(
    kinds: Attributes, kind_of: NDArray[np.int64], names: Sequence[str], plan: SplitPlan
) -> Mask:
    unseen = np.zeros(len(kinds.codes), bool)
    if isinstance(plan.held_out, tuple):
        numbers = {name: number for number, name in enumerate(names)}
        for entry in plan.held_out:
            if entry in numbers:
                unseen[kind_of[numbers[entry]]] = True
            elif "=" in entry:
                unseen |= _matching(entry, kinds)
            else:
                raise SignalryError(
                    f"held_out: there is no item {entry!r:.60}; give a share like 0.1, names like "
                    f"{names[0]!r:.60}, or a rule like '{kinds.names[0]}={kinds.values[0][0]}'"
                )
        return unseen
    # In the order of their first items, which is the order in which a study holds items out.
    firsts = np.unique(kind_of, return_index=True)[1].tolist()
    kind_by_item = {names[first]: kind for kind, first in enumerate(firsts)}
    chosen = plan.concepts_to_hold_out([list(kind_by_item)])
    unseen[[kind_by_item[name] for name in chosen]] = True
    trained = sum(len(np.unique(column[~unseen])) for column in kinds.codes.T)
    if not plan.size and (lost := sum(kinds.sizes) - trained):
        warn(
            f"{lost:,} of the {sum(kinds.sizes):,} values are only in held-out items, so the "
            "student cannot learn to name them; lower held_out, or set it to 0"
        )
    return unseen


def members_of(kind_of: NDArray[np.int64]) -> list[list[int]]:
    """The numbers of each kind's items."""
    ends = np.bincount(kind_of).cumsum()[:-1]
    return [own.tolist() for own in np.split(kind_of.argsort(kind="stable"), ends)]


def _matching(rule: str, kinds: Attributes) -> Mask:
    """The kinds that fit a rule like `a=1 and not b=2 or c=3`, in which `and` binds first."""

    def parts(text: str, word: str) -> list[str]:
        # Only before another literal, since a value may be "black and white".
        return re.split(rf"(?i) {word} (?=(?:(?! and | or )[^=])+=)", text)

    def holds(literal: str) -> Mask:
        name, _, value = re.sub(r"(?i)^not ", "", literal).partition("=")
        column, code = kinds.find(name, value, f"held_out = {rule!r:.100}")
        return np.asarray((kinds.codes[:, column] == code) != literal.lower().startswith("not "))

    clauses = (parts(clause, "and") for clause in parts(" ".join(rule.split()), "or"))
    found: Mask = np.any([np.all(list(map(holds, clause)), 0) for clause in clauses], 0)
    if not found.any():
        raise SignalryError(f"held_out: no item fits {rule!r:.100}; change the rule")
    return found
