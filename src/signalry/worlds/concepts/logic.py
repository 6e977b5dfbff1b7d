"""Logical formulas over kinds of item, and the distances between them. This needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

Mask = NDArray[np.bool_]
Matrix = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Literal:
    attribute: str
    feature: str
    negated: bool
    extension: Mask  # the kinds that satisfy it

    def __str__(self) -> str:
        return f"not {self.feature}" if self.negated else self.feature


@dataclass(frozen=True, eq=False)
class Formula:
    """One literal, or two joined by "and" or "or"."""

    literals: tuple[Literal, ...]
    operator: str = ""

    @cached_property
    def name(self) -> str:
        return f" {self.operator} ".join(map(str, self.literals))

    @property
    def words(self) -> list[str]:
        """A feature is one word, even if it has spaces."""
        first, *rest = (["not"] * one.negated + [one.feature] for one in self.literals)
        return [*first, self.operator, *rest[0]] if rest else first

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

    @property
    def extension(self) -> Mask:
        first, last = self.literals[0].extension, self.literals[-1].extension
        return first | last if self.operator == "or" else first & last

    @property
    def names_one_kind(self) -> bool:
        return bool(self.extension.sum() == 1)

    @property
    def cases(self) -> NDArray[np.int8]:
        """For each kind, a number from 0 to 3: neither literal is true, one alone, or both."""
        return 2 * self.literals[0].extension.astype(np.int8) + self.literals[-1].extension

    def case_weights(self, *, targets: bool) -> Matrix:
        """How often a target, or a distractor, is drawn from each case.

        Hard sampling: the cases of a side count equally, so neither literal can be ignored.
        """
        true = np.array([False, self.operator == "or", self.operator == "or", True])
        possible = (true == targets) & (np.bincount(self.cases, minlength=4) > 0)
        return np.asarray(possible / possible.sum())

    def kind_weights(self, *, targets: bool) -> Matrix:
        """How often each kind is drawn as a target, or as a distractor."""
        cases = self.cases
        return self.case_weights(targets=targets)[cases] / np.bincount(cases)[cases]


def between_words(formulas: Sequence[Formula]) -> Matrix:
    """Word-level Levenshtein distances, each divided by the two formulas' mean length."""
    words = [formula.words for formula in formulas]
    lengths = np.array(list(map(len, words)))
    edits = cdist(words, words, scorer=Levenshtein.distance)
    return np.asarray(2 * edits / (lengths[:, None] + lengths), np.float64)


def between_extensions(formulas: Sequence[Formula], kinds: NDArray[np.generic]) -> Matrix:
    """Hausdorff distances, under Hamming distance between the (kinds, attributes) rows."""
    between = np.zeros((len(kinds), len(kinds)), np.min_scalar_type(kinds.shape[1]))
    for column in kinds.T:
        between += column[:, None] != column
    extensions = [formula.extension for formula in formulas]
    return hausdorff(np.array([between[own].min(0) for own in extensions]), extensions)


def hausdorff(
    nearest: NDArray[np.generic], members: Sequence[NDArray[np.intp | np.bool_]]
) -> Matrix:
    """Hausdorff distances. `nearest` is (sets, objects): each object's distance to each set."""
    one_way = np.array([nearest[:, own].max(1) for own in members], np.float64)
    return np.asarray(np.maximum(one_way, one_way.T))
