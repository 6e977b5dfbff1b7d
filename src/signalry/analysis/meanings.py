"""What a language's meanings are made of, and the distances that suit them."""

from dataclasses import dataclass
from itertools import chain, takewhile

from signalry.formats.cells import Meaning
from signalry.metrics.distances import MeaningDistance
from signalry.metrics.labels import Coded, label
from signalry.records.corpus import Corpus
from signalry.worlds.shapeworld import concepts
from signalry.worlds.shapeworld.concepts import FORMULAS, Formula


@dataclass(frozen=True)
class Meanings:
    attributes: Coded
    distances: list[str]  # the distances to report unless others are asked for
    formulas: Coded | None = None  # indices into FORMULAS, if the meanings are ShapeWorld's

    def for_topsim(self, distance: MeaningDistance) -> tuple[Coded, MeaningDistance]:
        """The meanings and the distance to pass to `topsim`."""
        if self.formulas and distance == "edit":
            return self.formulas, concepts.edit_distances()
        if self.formulas and distance == "hausdorff":
            return self.formulas, concepts.hausdorff_distances()
        if isinstance(distance, str) and distance == "edit" and self.are_words:
            words = [str(word) for (word,) in self.attributes.distinct]
            return Coded(self.attributes.labels, words), distance
        return self.attributes, distance

    @property
    def are_words(self) -> bool:
        """Whether each meaning is one piece of text, whose edit distance counts letters."""
        rows = self.attributes.distinct
        return all(len(row) == 1 for row in rows) and any(isinstance(r[0], str) for r in rows)


def parse_meanings(meanings: list[Meaning]) -> Meanings:
    coded = label(meanings)
    if numbers := _formula_numbers(coded.distinct):
        same = label(numbers)
        formulas = Coded(same.labels[coded.labels], same.distinct)
        parts = Coded(formulas.labels, [_attributes(FORMULAS[n]) for n in same.distinct])
        return Meanings(parts, ["hamming", "edit", "hausdorff"], formulas)
    kinds = set(map(type, chain.from_iterable(coded.distinct)))
    distances = ["hamming"]
    if kinds == {tuple}:
        distances.append("hausdorff")
    elif len(set(map(len, coded.distinct))) > 1:
        distances.append("edit")
    elif kinds <= {int, float}:
        # Measurements seldom agree exactly, so Hamming distance says little about them.
        measured = any(value % 1 for value in chain.from_iterable(coded.distinct))
        distances.insert(0 if measured else 1, "euclidean")
    return Meanings(coded, distances)


def _formula_numbers(meanings: list[Meaning]) -> list[int] | None:
    found = (concepts.NUMBERS.get(" ".join(map(str, one)).lower(), -1) for one in meanings)
    if len(numbers := list(takewhile(lambda number: number >= 0, found))) < len(meanings):
        return None
    # A column of plain colours is not ShapeWorld's.
    return numbers if any(FORMULAS[number].operator for number in numbers) else None


def _attributes(formula: Formula) -> tuple[str, ...]:
    """The formula's colour terms, its shape terms, and its operator."""
    about = (
        ", ".join(str(literal) for literal in formula.literals if literal.attribute == attribute)
        for attribute in ("colour", "shape")
    )
    return (*about, formula.operator)


def corpus_meanings(corpus: Corpus) -> list[Meaning]:
    """The meaning of each of a run's messages: a column for each kind of feature, or a name."""
    features = {name: corpus.features.get(name, []) for name in set(corpus.concepts)}
    kinds = sorted({kind for own in features.values() for kind, _ in own})
    meanings: dict[str, Meaning] = {}
    for concept, own in features.items():
        row: dict[str, list[str]] = {kind: [] for kind in kinds}
        for kind, name in own:
            row[kind].append(name)
        meanings[concept] = tuple(map(", ".join, row.values())) if corpus.features else (concept,)
    return list(map(meanings.__getitem__, corpus.concepts))


def corpus_features(corpus: Corpus) -> dict[str, list[tuple[str, str]]]:
    """The kind and name of each concept's features. A bird, for one, may have none."""
    features, names = corpus.features, dict.fromkeys(corpus.concepts)
    if not features and _formula_numbers([(name,) for name in names]):
        features = {formula.name: _features(formula) for formula in FORMULAS}
    return features | {name: [] for name in names if name not in features}


def _features(formula: Formula) -> list[tuple[str, str]]:
    """Its literals and operators: "not red" has itself and "not", but not "red"."""
    features = []
    for literal in formula.literals:
        features += [(literal.attribute, str(literal))]
        features += [("operator", "not")] if literal.negated else []
    return [*features, ("operator", formula.operator)] if formula.operator else features
