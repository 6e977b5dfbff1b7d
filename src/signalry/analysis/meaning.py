"""What concepts are made of, and what a student makes of one message."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress

from signalry.analysis.evaluator import Evaluator
from signalry.analysis.lexicon import Feature
from signalry.worlds.concepts.scheme import Concept

_IMAGES = 6000  # about 200 of each kind of ShapeWorld object


def concept_features(concepts: Sequence[Concept]) -> dict[str, list[Feature]]:
    """Each concept's literals and operators: "not red" has itself and "not", but not "red"."""
    by_name = {concept.name: concept for concept in concepts}

    def features(concept: Concept) -> list[Feature]:
        operators = [Feature("operator", concept.operator)] if concept.operator else []
        if len(concept.parts) < 2:
            return [Feature(concept.type, concept.name), *operators]
        return [one for part in concept.parts for one in features(by_name[part])] + operators

    return {concept.name: features(concept) for concept in concepts}


def pick_rates(evaluator: Evaluator, message: Sequence[int]) -> tuple[dict[str, float], int]:
    """How often the student picks each kind of object on test boards, and the number of images."""
    shown: Counter[str] = Counter()
    picked: Counter[str] = Counter()
    games = evaluator.available(_IMAGES // (2 * evaluator.game.distractors))
    for deal, _ in evaluator.deals(range(games), listener=False):
        boards = deal.listener.boards
        picks = evaluator.listen(boards, [message] * len(boards.names))
        kinds = list(map(evaluator.dataset.kind, chain.from_iterable(boards.names)))
        shown.update(kinds)
        picked.update(compress(kinds, picks.flatten().tolist()))
    rates = {name: picked[name] / shown[name] for name in sorted(shown)}
    return dict(sorted(rates.items(), key=lambda rate: -rate[1])), shown.total()
