"""ShapeWorld's objects, the 312 logical concepts over them, and the held-out split."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, permutations, product

import numpy as np
from numpy.typing import NDArray

from signalry.worlds.concepts.distances import between_formulas, hausdorff
from signalry.worlds.split import SplitPlan, grouped

# Formulas name their features in this order, as in Mu & Goodman's files.
COLOURS = ("red", "blue", "green", "yellow", "white", "gray")
SHAPES = ("circle", "square", "rectangle", "ellipse", "triangle")
KINDS = tuple(product(COLOURS, SHAPES))

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Literal:
    feature: str
    negated: bool

    def __str__(self) -> str:
        return f"not {self.feature}" if self.negated else self.feature

    @property
    def attribute(self) -> str:
        return "colour" if self.feature in COLOURS else "shape"

    @property
    def extension(self) -> Mask:
        return np.array([(self.feature in kind) != self.negated for kind in KINDS])


@dataclass(frozen=True)
class Formula:
    """One literal, or two joined by "and" or "or"."""

    literals: tuple[Literal, ...]
    operator: str = ""

    @property
    def name(self) -> str:
        return f" {self.operator} ".join(map(str, self.literals))

    @property
    def type(self) -> str:
        return f" {self.operator} ".join(literal.attribute for literal in self.literals)

    @property
    def structure(self) -> tuple[str | None, tuple[str, ...]]:
        """The outermost operator, and the names of the formulas that it takes."""
        if self.operator:
            return self.operator, tuple(map(str, self.literals))
        (only,) = self.literals
        return ("not", (only.feature,)) if only.negated else (None, ())

    @cached_property
    def extension(self) -> Mask:
        """Which of the 30 kinds of object satisfy the formula."""
        parts = np.array([literal.extension for literal in self.literals])
        return np.asarray(parts.any(0) if self.operator == "or" else parts.all(0))

    @property
    def names_one_kind(self) -> bool:
        return bool(self.extension.sum() == 1)

    def kind_weights(self, *, targets: bool) -> NDArray[np.float64]:
        """How often each kind of object is drawn as a target, or as a distractor.

        Hard sampling: targets of "or" and distractors of "and" come equally from each
        way of making the two literals true or false, so neither literal can be ignored.
        """
        allowed = self.extension == targets
        groups = [allowed]
        if self.operator == ("or" if targets else "and"):
            first, second = (literal.extension for literal in self.literals)
            cases = product((first, ~first), (second, ~second))
            groups = [group for a, b in cases if (group := allowed & a & b).any()]
        return np.asarray(np.mean([group / group.sum() for group in groups], axis=0))


def _is_nontrivial(formula: Formula) -> bool:
    trivial = [np.ones(len(KINDS), bool), np.zeros(len(KINDS), bool)]
    trivial += [literal.extension for literal in formula.literals]
    return not any(np.array_equal(formula.extension, other) for other in trivial)


def _all_formulas() -> tuple[Formula, ...]:
    literals = [Literal(*pair) for pair in product(COLOURS + SHAPES, (False, True))]
    pairs = [Formula(pair, op) for op in ("and", "or") for pair in combinations(literals, 2)]
    return (*(Formula((one,)) for one in literals), *filter(_is_nontrivial, pairs))


FORMULAS = _all_formulas()
# Each formula's place among them, by its name with the literals in either order.
NUMBERS = {
    f" {formula.operator} ".join(map(str, literals)): number
    for number, formula in enumerate(FORMULAS)
    for literals in permutations(formula.literals)
}


def held_out(split_seed: int) -> frozenset[str]:
    """The names of a fifth of each concept type, rounded up: 63 in all.

    The ref game's 30 conjunctions are a stratum of their own, so 6 of them are held out and
    one split serves all three games.
    """
    strata = grouped(FORMULAS, lambda formula: (formula.type, formula.names_one_kind))
    return SplitPlan(split_seed).concepts_to_hold_out([f.name for f in own] for own in strata)


@cache
def edit_distances() -> NDArray[np.float64]:
    return between_formulas([formula.name.split() for formula in FORMULAS])


@cache
def hausdorff_distances() -> NDArray[np.float64]:
    """Between all pairs of extensions, under Hamming distance on one-hot colour and shape."""
    kinds = np.array(KINDS)
    between_kinds = 2.0 * (kinds[:, None] != kinds).sum(-1)
    extensions = np.array([formula.extension for formula in FORMULAS])
    to_nearest = np.where(extensions[:, None], between_kinds, np.inf).min(-1)
    return hausdorff(to_nearest, list(extensions))
