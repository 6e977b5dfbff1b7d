"""The set-reference and concept games, whose targets are examples of one concept."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from signalry.games.sampled import SampledGame
from signalry.records.live import Layout
from signalry.worlds.batches import Draw, Sampler, Size
from signalry.worlds.dataset import Dataset


@dataclass
class SetGame(SampledGame):
    name: str = "concept"
    targets: int = 5
    distractors: int = 5
    new_share: float = 1.0  # of the listener's images that are not the speaker's; 0 in setref
    many_picks = True
    single_objects = False

    def dealer(
        self, dataset: Dataset, *, held_out: bool
    ) -> Callable[[np.random.Generator], Layout]:
        count = self.distractors * (2 if self.new_share else 1)

        def deal(rng: np.random.Generator) -> Layout:
            concept, targets, others = dataset.examples(rng, count, held_out=held_out)
            first = targets[: self.targets] + others[: self.distractors]
            last = (
                targets[-self.targets :] + others[-self.distractors :] if self.new_share else first
            )
            layout = self.lay_out(rng, first, targets, listener_board=last, concept=concept)
            return layout.but(seen=not held_out)

        dataset.concepts  # noqa: B018 (refuses a world that has none, before any work)
        return deal

    def draw(
        self, sampler: Sampler, games: range, rng: torch.Generator, *, listener: bool
    ) -> tuple[Tensor, Draw, Draw]:
        # The speaker's board is dealt alike in both games, so alone it needs no second board.
        share = self.new_share if listener else 0
        new = Size(*(int(share * count + 0.5) for count in (self.targets, self.distractors)))
        shared = Size(self.targets - new.targets, self.distractors - new.distractors)
        concepts, drawn = sampler.draw(games, [shared] * any(shared) + [new, new] * any(new), rng)
        if any(shared) and any(new):
            drawn = [drawn[0] + own for own in drawn[1:]]
        return concepts, drawn[0], drawn[-1]
