"""ShapeWorld's objects, the 312 logical concepts over them, and the held-out split."""

from functools import cache
from itertools import combinations, permutations, product

import numpy as np

from signalry.worlds.concepts.logic import Formula as Formula
from signalry.worlds.concepts.logic import Literal, Matrix, between_extensions, between_words
from signalry.worlds.split import SplitPlan, grouped

# Formulas name their features in this order, as in Mu & Goodman's files.
COLOURS = ("red", "blue", "green", "yellow", "white", "gray")
SHAPES = ("circle", "square", "rectangle", "ellipse", "triangle")
KINDS = tuple(product(COLOURS, SHAPES))


def _all_formulas() -> tuple[Formula, ...]:
    literals = [
        Literal(attribute, value, negated, np.array([(value in kind) != negated for kind in KINDS]))
        for attribute, values in (("colour", COLOURS), ("shape", SHAPES))
        for value, negated in product(values, (False, True))
    ]
    trivial = {(True,) * len(KINDS), (False,) * len(KINDS), *(tuple(x.extension) for x in literals)}
    pairs = (Formula(pair, op) for op in ("and", "or") for pair in combinations(literals, 2))
    compounds = (pair for pair in pairs if tuple(pair.extension) not in trivial)
    return (*(Formula((one,)) for one in literals), *compounds)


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
def edit_distances() -> Matrix:
    return between_words(FORMULAS)


@cache
def hausdorff_distances() -> Matrix:
    """Between all pairs of extensions, under Hamming distance on one-hot colour and shape."""
    return 2 * between_extensions(FORMULAS, np.array(KINDS))
