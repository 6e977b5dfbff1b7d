"""Concepts over any attributes: formulas as in ShapeWorld, or a user's tests.

An item may satisfy several. Rules are held out, not items.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray

from signalry.core import SignalryError, warn
from signalry.core.random import below, choose, cumulative, numpy_stream
from signalry.worlds.concepts.kinds import KindScheme, members_of, one_concept_each
from signalry.worlds.concepts.logic import Formula, Literal, Mask, between_extensions, between_words
from signalry.worlds.concepts.scheme import (
    Concept,
    ConceptSchedule,
    Distances,
    Groups,
    IndexSampler,
    Indices,
    Scheme,
    Stage,
    Unsplit,
    concept_weights,
    embed_distances,
)
from signalry.worlds.item import Attributes, Item
from signalry.worlds.split import Split, SplitPlan, fifth_of, grouped, trained_and_tested

MAX_COMPOUNDS = 2_000  # more compounds are subsampled; more user concepts are refused
MAX_KINDS, MAX_HAUSDORFF_KINDS = 50_000, 5_000
_MOST_TRIED = 10 * MAX_COMPOUNDS
_TYPES = {"": "literal", "and": "conjunction", "or": "disjunction"}

Tests = Mapping[str, Callable[[Item], bool]]  # a user's concepts


def rule_scheme(
    given: Unsplit,
    items: Sequence[Item],
    attributes: Attributes,
    tests: Tests | None,
    counts: Sequence[float] | None,
) -> Scheme:
    """`counts` has the items' frequencies, if they come from the data."""
    source, plan = given.source, given.plan
    if tests is None and not attributes.names:
        return one_concept_each(given, counts)
    if tests is not None and plan.single_objects and plan.frequencies != "uniform":
        raise SignalryError(f"frequencies is for kinds of item, and {source} has its own concepts")
    masks = {} if tests is None else _memberships(tests, items, source)
    rows = np.column_stack([attributes.codes.astype(np.uint8), *masks.values()])
    _, first, kind = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    if len(first) > MAX_KINDS:
        raise SignalryError(
            f"{source} has {len(first):,} different combinations of attributes, and the limit is "
            f"{MAX_KINDS:,}; leave some attributes out"
        )
    kinds = replace(attributes, codes=attributes.codes[first])
    if plan.single_objects and not masks:
        return KindScheme(given, kinds, kind.ravel(), identity_of(kinds), counts)
    own = [Formula((Literal("concept", n, False, mask[first]),)) for n, mask in masks.items()]
    return _RuleScheme(given, kinds, members_of(kind.ravel()), own)


def identity_of(kinds: Attributes, own_concepts: Sequence[str] = ()) -> object:
    """The same in every game, so that a run can be tested on another."""
    return [kinds.names, kinds.values, kinds.codes.tolist(), list(own_concepts)]


class _RuleScheme(Scheme):
    """A fifth of each type of concept is held out, and a fifth of each kind's items."""

    def __init__(
        self, given: Unsplit, kinds: Attributes, members: list[list[int]], own: list[Formula]
    ) -> None:
        """`members` has each kind's items, and `own` a user's concepts."""
        _, names, plan, twins = given
        self._rules, self._kinds, self._own = own or _formulas(kinds), kinds.codes, bool(own)
        types = ["own" if own else _TYPES[rule.operator] for rule in self._rules]
        unseen = _unseen([rule.name for rule in self._rules], types, plan)
        groups = (([names[n] for n in one], fifth_of(len(one))) for one in members)
        self.split = Split(unseen, items=plan.items_to_hold_out(groups, twins))
        self.trained, self._tested = trained_and_tested(members, names, self.split)
        self.identity = identity_of(kinds, [rule.name for rule in own])
        self.concepts = [
            Concept(rule.name, type, rule.name not in unseen, *rule.structure, _features(rule))
            for rule, type in zip(self._rules, types, strict=True)
        ]

    def distances(self) -> Mapping[str, Distances]:
        return self._distances

    @cached_property
    def _distances(self) -> Mapping[str, Distances]:
        rows = [number for number, concept in enumerate(self.concepts) if not concept.seen]
        unseen, kinds = [self._rules[number] for number in rows], self._kinds
        if not unseen:
            return dict.fromkeys(("edit", "hausdorff"), "no concept is held out")
        edit = "the world's own concepts have no formulas" if self._own else between_words(unseen)
        found: dict[str, Distances] = {"edit": edit, "hausdorff": _hausdorff(unseen, kinds)}
        return {name: embed_distances(rows, one, len(self.concepts)) for name, one in found.items()}

    def sampler(self, stage: Stage, device: torch.device, *, hide: bool = False) -> IndexSampler:
        """Draws a case (which of a rule's literals are true), then a kind in it, then an item."""
        rules, seen = self._rules, np.array([concept.seen for concept in self.concepts])
        types = [concept.type for concept in self.concepts]
        schedule = ConceptSchedule(stage, concept_weights(types, seen, ~seen), device)
        items = Groups(self.trained if stage == "train" else self._tested, device)
        order = np.empty((len(rules), len(self._kinds)), np.int32)
        for row, rule in zip(order, rules, strict=True):
            row[:] = rule.cases.argsort(kind="stable")
        sizes = np.array([np.bincount(rule.cases, minlength=4) for rule in rules])
        weights = np.array([[r.case_weights(targets=t) for r in rules] for t in (True, False)])
        by_case, counts = (torch.from_numpy(table).to(device) for table in (order, sizes))
        tables, starts = cumulative(torch.from_numpy(weights)).to(device), counts.cumsum(1) - counts

        def draw(games: range, targets: int, distractors: int, rng: torch.Generator) -> Indices:
            concepts = schedule.draw(games, rng)
            (true, false), own = tables.index_select(1, concepts), concepts[:, None]
            cases = torch.cat([choose(rng, true, targets), choose(rng, false, distractors)], 1)
            kinds = by_case[own, starts[own, cases] + below(rng, counts[own, cases])]
            chosen = items.any_member(kinds, rng)
            return concepts, chosen[:, :targets], chosen[:, targets:]

        return draw


def _hausdorff(rules: Sequence[Formula], kinds: NDArray[np.int64]) -> Distances:
    if not kinds.shape[1]:
        return "the items have no attributes"
    if len(kinds) > MAX_HAUSDORFF_KINDS:
        return f"there are {len(kinds):,} kinds of item, and its limit is {MAX_HAUSDORFF_KINDS:,}"
    return between_extensions(rules, kinds.astype(np.uint8))


def _formulas(kinds: Attributes) -> list[Formula]:
    """Every literal, and each `and` or `or` of two that picks out a new set of kinds."""
    literals = [
        Literal(name, f"{name}={value}", negated, (column == code) != negated)
        for name, values, column in zip(kinds.names, kinds.values, kinds.codes.T, strict=True)
        for code, value in enumerate(values)
        # Of two values, each is the other's negation already.
        for negated in ((False, True) if len(values) > 2 else (False,))
    ]
    known = {np.packbits(literal.extension).tobytes() for literal in literals}

    def is_new(rule: Formula) -> bool:
        extension, before = rule.extension, len(known)
        known.add(np.packbits(extension).tobytes())
        return len(known) > before and bool(extension.any()) and not extension.all()

    pairs = np.stack(np.triu_indices(len(literals), 1), 1)
    if 2 * len(pairs) > MAX_COMPOUNDS:
        pairs = numpy_stream("compounds").choice(pairs, min(len(pairs), _MOST_TRIED), False)
    joined = (Formula((literals[a], literals[b]), op) for a, b in pairs for op in ("and", "or"))
    compounds = list(islice(filter(is_new, joined), MAX_COMPOUNDS + 1))
    if len(compounds) > MAX_COMPOUNDS or len(literals) * (len(literals) - 1) > 2 * _MOST_TRIED:
        warn(
            "these attributes give too many compound concepts, so the games use a fixed sample "
            f"of {min(len(compounds), MAX_COMPOUNDS):,}"
        )
    return [*(Formula((one,)) for one in literals), *compounds[:MAX_COMPOUNDS]]


def _features(rule: Formula) -> tuple[tuple[str, str], ...]:
    found = []
    for one in rule.literals:
        found += [(one.attribute, str(one))] + [("operator", "not")] * one.negated
    return tuple(dict.fromkeys([*found, ("operator", rule.operator)] if rule.operator else found))


def _memberships(tests: Tests, items: Sequence[Item], source: str) -> dict[str, Mask]:
    """Which items pass each of a user's tests."""
    if not 2 <= len(tests) <= MAX_COMPOUNDS:
        raise SignalryError(f"{source} should have from 2 to {MAX_COMPOUNDS:,} concepts")
    masks = {name: np.array([bool(tests[name](item)) for item in items]) for name in sorted(tests)}
    for name, mask in masks.items():
        if mask.all() or not mask.any():
            raise SignalryError(
                f"{source}: the concept {name!r:.60} holds of {'every' if mask.any() else 'no'} "
                "item, and a game needs targets and distractors; change or remove it"
            )
    return masks


def _unseen(names: list[str], types: list[str], plan: SplitPlan) -> frozenset[str]:
    if (stored := plan.stored_among(names)) is not None:
        return stored
    if isinstance(plan.held_out, tuple):
        unseen = frozenset(plan.held_out)
    else:
        unseen = plan.concepts_to_hold_out(grouped(names, dict(zip(names, types, strict=True)).get))
    if unknown := unseen.difference(names):
        raise SignalryError(
            f"held_out: this game has no concept {min(unknown)!r:.100}; give a share like 0.1, or "
            f"names like {names[-1]!r:.100}"
        )
    if not 0 < len(unseen) < len(names):
        raise SignalryError(
            f"held_out takes {len(unseen):,} of this game's {len(names):,} concepts; it should "
            "take some and leave some"
        )
    return unseen
