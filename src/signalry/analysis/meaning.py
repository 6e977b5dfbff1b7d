"""What concepts are made of, and what a student makes of one message."""

from collections import Counter
from collections.abc import Sequence

import torch

from signalry.agents.emergent.channel import END
from signalry.analysis.lexicon import Feature
from signalry.analysis.play import Arena
from signalry.worlds.world import Concept, Illustrated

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


def pick_rates(arena: Arena, message: Sequence[int]) -> tuple[dict[str, float], int]:
    """How often the student picks each kind of object on test boards, and of how many images."""
    length = arena.pair.teacher.channel.length
    symbols = torch.tensor([*message, *[END] * (length - len(message))])
    shown: Counter[str] = Counter()
    picked: Counter[str] = Counter()
    kind = arena.world.kind if isinstance(arena.world, Illustrated) else arena.supply.item_name
    games = arena.available(_IMAGES // (2 * arena.game.set_size))
    for played in arena.play(range(games), listen=False):
        side = played.deal.listener
        picks = arena.hear(side.boards, symbols.expand(len(side.items), -1))
        shown.update(map(kind, side.items.flatten().tolist()))
        picked.update(map(kind, side.items[picks].tolist()))
    rates = {name: picked[name] / shown[name] for name in sorted(shown)}
    return dict(sorted(rates.items(), key=lambda rate: -rate[1])), shown.total()
