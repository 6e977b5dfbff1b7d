"""Which concept each game is about."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from signalry.core.random import choose, cumulative
from signalry.worlds.concepts.scheme import Stage

# Which games, in rotation, use a held-out concept: tests have five seen to one unseen.
UNSEEN_PATTERN = {"train": [0], "validation": [0, 1], "test": [0, 0, 0, 0, 0, 1]}
FIRST_UNSEEN_TEST = UNSEEN_PATTERN["test"].index(1)


class ConceptSchedule:
    """Seen and unseen concepts take turns, and each type of concept is drawn equally often."""

    def __init__(
        self,
        stage: Stage,
        types: Sequence[str],
        seen: Iterable[bool],
        unseen: Iterable[bool],
        device: torch.device,
    ) -> None:
        tables = cumulative(torch.tensor(weights_by_side(types, seen, unseen)))
        self._tables = tables[UNSEEN_PATTERN[stage]].to(device)

    def draw(self, games: range, rng: torch.Generator) -> Tensor:
        turns = torch.arange(games.start, games.stop, device=rng.device) % len(self._tables)
        return choose(rng, self._tables.index_select(0, turns), 1)[:, 0]


def weights_by_side(
    types: Sequence[str], seen: Iterable[bool], unseen: Iterable[bool]
) -> list[list[float]]:
    """Each concept's weight in seen games, and in the others. Seen ones stand in for no others."""
    usual, held_out = _balanced(types, seen), _balanced(types, unseen)
    return [usual, held_out if any(held_out) else usual]


def _balanced(types: Sequence[str], allowed: Iterable[bool]) -> list[float]:
    kinds = [kind if ok else None for kind, ok in zip(types, allowed, strict=True)]
    sizes = Counter(kinds)
    return [1 / sizes[kind] if kind else 0.0 for kind in kinds]
