"""Concepts that are rules. An item may satisfy several. Rules are held out, not items."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from signalry.core import SignalryError
from signalry.core.random import below, choose, cumulative
from signalry.worlds.attributes import Attributes
from signalry.worlds.concepts import logic
from signalry.worlds.concepts.distances import between_formulas, hausdorff
from signalry.worlds.concepts.kinds import KindScheme, members_of
from signalry.worlds.concepts.logic import Kinds, Rule
from signalry.worlds.concepts.scheme import (
    Concept,
    ConceptSchedule,
    Distances,
    Groups,
    IndexSampler,
    Scheme,
    Stage,
    embed_distances,
)
from signalry.worlds.item import Item
from signalry.worlds.split import Split, SplitPlan, Twins, fifth_of, grouped, trained_and_tested

MAX_HAUSDORFF_KINDS = 5_000
_OWN = "own"  # the type of a user's concepts


def rule_scheme(
    found: Sequence[Item],
    attributes: Attributes,
    tests: Mapping[str, Callable[[Item], bool]] | None,
    source: str,
    counts: Mapping[str, float] | None,
    plan: SplitPlan,
    twins: Twins,
) -> Scheme:
    """`counts` has the items' frequencies by their names, if they come from the data."""
    names = [item.name for item in found]
    weights = np.array([counts[name] for name in names]) if counts else None
    if tests is None and not attributes.names:
        return one_concept_each(names, plan, source, counts=weights, twins=twins)
    if tests is not None and plan.single_objects and plan.frequencies != "uniform":
        raise SignalryError(f"frequencies is for kinds of item, and {source} has its own concepts")
    masks = {} if tests is None else logic.memberships(tests, found, source)
    rows = np.column_stack([attributes.codes.astype(np.uint8), *masks.values()])
    first, kind = logic.kinds_of(rows, source)
    table = replace(attributes, codes=attributes.codes[first])
    identity = identity_of(table, list(masks))
    if plan.single_objects and not masks:
        return KindScheme(
            table, kind, names, plan, source, identity=identity, counts=weights, twins=twins
        )
    rules = [Rule((n,), _OWN, (("concept", n),), (mask[first],)) for n, mask in masks.items()]
    rules, members = rules or logic.formulas(attributes, table.codes), members_of(kind)
    groups = (([names[n] for n in own], fifth_of(len(own))) for own in members)
    split = Split(_unseen(rules, plan), items=plan.items_to_hold_out(groups, twins))
    return RuleScheme(
        rules, table.codes, trained_and_tested(members, names, split), split, identity
    )


def identity_of(kinds: Attributes, own_concepts: Sequence[str] = ()) -> object:
    """The same in every game, so that a run can be tested on another."""
    return [kinds.names, kinds.values, kinds.codes.tolist(), list(own_concepts)]


def one_concept_each(
    names: Sequence[str],
    plan: SplitPlan,
    source: str,
    *,
    counts: NDArray[np.float64] | None = None,
    twins: Twins = dict,
) -> Scheme:
    """For items with no classes and no attributes, each of which can only be a target alone."""
    if not plan.single_objects:
        raise SignalryError(
            f"{source} has no classes and no attribute that varies, so no concept can be made for "
            "a game of sets; play game = 'ref'"
        )
    own = np.arange(len(names))
    table = Attributes(["item"], [list(names)], own[:, None])
    return KindScheme(
        table, own, names, plan, source, identity=list(names), counts=counts, twins=twins
    )


def _unseen(rules: Sequence[Rule], plan: SplitPlan) -> frozenset[str]:
    if (stored := plan.stored_among(rule.name for rule in rules)) is not None:
        return stored
    if isinstance(plan.held_out, tuple):
        unseen = frozenset(plan.held_out)
    else:
        by_type = grouped(rules, lambda rule: rule.type)
        unseen = plan.concepts_to_hold_out([rule.name for rule in own] for own in by_type)
    if unknown := unseen - {rule.name for rule in rules}:
        raise SignalryError(
            f"held_out: this game has no concept {min(unknown)!r:.100}; give a share like 0.1, or "
            f"names like {rules[-1].name!r:.100}"
        )
    if not 0 < len(unseen) < len(rules):
        raise SignalryError(
            f"held_out takes {len(unseen):,} of this game's {len(rules):,} concepts; it should "
            "take some and leave some"
        )
    return unseen


class RuleScheme:
    """A fifth of each type of concept is held out, and a fifth of each kind's items."""

    def __init__(
        self,
        rules: Sequence[Rule],
        kinds: Kinds,
        members: tuple[Sequence[Sequence[int]], Sequence[Sequence[int]]],
        split: Split,
        identity: object,
    ) -> None:
        """`members` has each kind's items for training, and for tests."""
        self.concepts = [
            Concept(r.name, r.type, r.name not in split.concepts, r.operator, r.parts, r.features)
            for r in rules
        ]
        self.split, self.identity, self.distances = split, identity, cache(self._distances)
        self._rules, self._kinds = rules, kinds
        self.trained, self._tested = members

    def _distances(self) -> Mapping[str, Distances]:
        rows = [number for number, concept in enumerate(self.concepts) if not concept.seen]
        unseen = [self._rules[number] for number in rows]
        if not unseen:
            return dict.fromkeys(("edit", "hausdorff"), "no concept is held out")
        edit: Distances = "the world's own concepts have no formulas"
        if unseen[0].type != _OWN and self._kinds.shape[1]:
            edit = between_formulas([rule.words for rule in unseen])
        found = {"edit": edit, "hausdorff": _hausdorff(self._kinds, unseen)}
        return {name: embed_distances(rows, one, len(self.concepts)) for name, one in found.items()}

    def sampler(
        self, stage: Stage, device: torch.device, *, hide_held_out: bool = False, few: bool = False
    ) -> IndexSampler:
        seen = np.array([concept.seen for concept in self.concepts])
        items = self.trained if stage == "train" else self._tested
        schedule = ConceptSchedule(stage, [rule.type for rule in self._rules], seen, ~seen, device)
        return _RuleSampler(schedule, self._rules, Groups(items, device), device)


def _hausdorff(kinds: Kinds, rules: Sequence[Rule]) -> Distances:
    """Hausdorff distances between extensions, under Hamming distance between kinds."""
    if not kinds.shape[1]:
        return "the items have no attributes"
    if len(kinds) > MAX_HAUSDORFF_KINDS:
        return f"there are {len(kinds):,} kinds of item, and its limit is {MAX_HAUSDORFF_KINDS:,}"
    between = np.zeros((len(kinds), len(kinds)), np.min_scalar_type(kinds.shape[1]))
    for column in kinds.T.astype(np.uint8):
        between += column[:, None] != column
    extensions = [rule.extension for rule in rules]
    return hausdorff(np.array([between[own].min(0) for own in extensions]), extensions)


class _RuleSampler:
    """Draws a case (which of a rule's parts are true), then a kind in it, then an item."""

    def __init__(
        self,
        schedule: ConceptSchedule,
        rules: Sequence[Rule],
        items: Groups,
        device: torch.device,
    ) -> None:
        self._schedule, self._items = schedule, items
        by_case = np.empty((len(rules), len(items.sizes)), np.int32)
        counts = np.empty((len(rules), 4), np.int64)
        for row, rule in enumerate(rules):
            cases = 2 * rule.masks[0].astype(np.int8) + rule.masks[-1]
            by_case[row] = cases.argsort(kind="stable")
            counts[row] = np.bincount(cases, minlength=4)
        weights = np.stack(list(map(_case_weights, rules, counts)), 1)
        self._tables = cumulative(torch.from_numpy(weights)).to(device)
        self._by_case, self._counts = (torch.from_numpy(t).to(device) for t in (by_case, counts))
        self._starts = self._counts.cumsum(1) - self._counts

    def draw(
        self, games: range, targets: int, distractors: int, rng: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        concepts = self._schedule.draw(games, rng)
        tables, own = self._tables.index_select(1, concepts), concepts[:, None]
        cases = torch.cat([choose(rng, tables[0], targets), choose(rng, tables[1], distractors)], 1)
        kinds = self._by_case[own, self._starts[own, cases] + below(rng, self._counts[own, cases])]
        items = self._items.any_member(kinds, rng)
        return concepts, items[:, :targets], items[:, targets:]


def _case_weights(rule: Rule, counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Target and distractor weights of four cases: neither part true, each part alone, and both.

    Hard sampling: the cases of a side count equally, so that neither part can be ignored.
    """
    true = np.array([False, rule.operator == "or", rule.operator == "or", True])
    return np.asarray(np.stack([true, ~true]) & (counts > 0), np.float64)
