"""Concepts over any attributes: formulas as in ShapeWorld, or a user's tests."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from signalry.core import SignalryError, warn
from signalry.core.random import numpy_stream
from signalry.worlds.attributes import Attributes
from signalry.worlds.item import Item

MAX_COMPOUNDS = 2_000  # more compounds are subsampled; more user concepts are refused
MAX_KINDS = 50_000
_MOST_TRIED = 10 * MAX_COMPOUNDS

Mask = NDArray[np.bool_]
Kinds = NDArray[np.int64]  # (kinds, attributes)


@dataclass(frozen=True)
class Rule:
    """A concept before the split."""

    words: tuple[str, ...]
    type: str
    features: tuple[tuple[str, str], ...]
    masks: tuple[Mask, ...]  # over the kinds: one, or one for each part that the operator joins
    operator: str | None = None
    parts: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join(self.words)

    @property
    def extension(self) -> Mask:
        first, last = self.masks[0], self.masks[-1]
        return first | last if self.operator == "or" else first & last


def formulas(attributes: Attributes, kinds: Kinds) -> list[Rule]:
    """Every literal, and each `and` or `or` of two that picks out a new set of kinds."""
    literals = list(_literals(attributes, kinds))
    known = {np.packbits(literal.extension).tobytes() for literal in literals}

    def is_new(rule: Rule) -> bool:
        extension, before = rule.extension, len(known)
        known.add(np.packbits(extension).tobytes())
        return len(known) > before and bool(extension.any()) and not extension.all()

    pairs = np.stack(np.triu_indices(len(literals), 1), 1)
    if 2 * len(pairs) > MAX_COMPOUNDS:
        pairs = numpy_stream("compounds").choice(pairs, min(len(pairs), _MOST_TRIED), False)
    joined = (_joined(literals[a], literals[b], word) for a, b in pairs for word in ("and", "or"))
    compounds = list(islice(filter(is_new, joined), MAX_COMPOUNDS + 1))
    if len(compounds) > MAX_COMPOUNDS or len(literals) * (len(literals) - 1) > 2 * _MOST_TRIED:
        warn(
            "these attributes give too many compound concepts, so the games use a fixed sample "
            f"of {min(len(compounds), MAX_COMPOUNDS):,}"
        )
    return [*literals, *compounds[:MAX_COMPOUNDS]]


def _literals(attributes: Attributes, kinds: Kinds) -> Iterator[Rule]:
    for name, values, column in zip(attributes.names, attributes.values, kinds.T, strict=True):
        for code, value in enumerate(values):
            word = f"{name}={value}"
            yield Rule((word,), "literal", ((name, word),), (column == code,))
            if len(values) > 2:  # of two values, each is the other's negation already
                features = ((name, f"not {word}"), ("operator", "not"))
                yield Rule(("not", word), "literal", features, (column != code,), "not", (word,))


def _joined(first: Rule, second: Rule, operator: str) -> Rule:
    return Rule(
        (*first.words, operator, *second.words),
        "conjunction" if operator == "and" else "disjunction",
        tuple(dict.fromkeys([*first.features, *second.features, ("operator", operator)])),
        (first.extension, second.extension),
        operator,
        (first.name, second.name),
    )


def memberships(
    tests: Mapping[str, Callable[[Item], bool]], items: Sequence[Item], source: str
) -> dict[str, Mask]:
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


def kinds_of(rows: NDArray[np.generic], source: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Groups equal rows into kinds. Returns the first item of each kind, and each item's kind."""
    _, first, kind = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    if len(first) > MAX_KINDS:
        raise SignalryError(
            f"{source} has {len(first):,} different combinations of attributes, and the limit is "
            f"{MAX_KINDS:,}; leave some attributes out"
        )
    return first, kind.ravel()
