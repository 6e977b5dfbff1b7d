"""The reference game: one target among distractors, which both players see."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from signalry.games.layouts import OneTarget
from signalry.games.sampled import SampledGame
from signalry.records.live import Layout
from signalry.worlds.batches import Draw, Sampler, Size
from signalry.worlds.dataset import Dataset


@dataclass
class ReferenceGame(OneTarget, SampledGame):
    distractors: int = 9
    # Mu & Goodman's form: as many copies of the target as distractors, each judged alone.
    many_picks: bool = False

    def dealer(
        self, dataset: Dataset, *, held_out: bool
    ) -> Callable[[np.random.Generator], Layout]:
        dataset.check_board(self.distractors + 1, held_out=held_out)

        def deal(rng: np.random.Generator) -> Layout:
            return self.deal_on(dataset.board(rng, self.distractors + 1, held_out=held_out), rng)

        return deal

    def draw(
        self, sampler: Sampler, games: range, rng: torch.Generator, *, listener: bool
    ) -> tuple[Tensor, Draw, Draw]:
        concepts, [drawn] = sampler.draw(games, [Size(1, self.distractors)], rng)
        if self.many_picks:
            drawn = replace(drawn, targets=drawn.targets.expand(-1, self.distractors))
        return concepts, drawn, drawn
