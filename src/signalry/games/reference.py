"""The reference game: one target among distractors, which both players see."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from signalry.games.game import layout_of
from signalry.games.sampled import SampledGame
from signalry.records.live import Layout
from signalry.worlds.batches import Draw, Sampler, Size
from signalry.worlds.dataset import Dataset


@dataclass
class ReferenceGame(SampledGame):
    distractors: int = 9
    # Mu & Goodman's form: as many copies of the target as distractors, each judged alone.
    many_picks: bool = False
    name = "ref"

    def dealer(
        self, dataset: Dataset, *, held_out: bool
    ) -> Callable[[np.random.Generator], Layout]:
        dataset.check_board(self.distractors + 1)

        def deal(rng: np.random.Generator) -> Layout:
            board = dataset.board(rng, self.distractors + 1, held_out=held_out)
            orders = self.lay_out(rng, board, [])
            target = board[rng.integers(len(board))]
            return layout_of(orders.speaker_board, orders.listener_board, [target])

        return deal

    def deal_again(self, layout: Layout, rng: np.random.Generator) -> Layout:
        # Earlier targets can come again, or a listener could rule them out.
        target = layout.speaker_board[rng.integers(len(layout.speaker_board))]
        return layout_of(layout.speaker_board, layout.listener_board, [target])

    def repeated(self, layout: Layout, repetitions: int, rng: np.random.Generator) -> list[Layout]:
        board = layout.speaker_board
        return [
            layout_of(board, layout.listener_board, [board[place]])
            for _ in range(repetitions)
            for place in rng.permutation(len(board))
        ]

    def draw(
        self, sampler: Sampler, games: range, rng: torch.Generator, *, listener: bool
    ) -> tuple[Tensor, Draw, Draw]:
        concepts, [drawn] = sampler.draw(games, [Size(1, self.distractors)], rng)
        if self.many_picks:
            drawn = replace(drawn, targets=drawn.targets.expand(-1, self.distractors))
        return concepts, drawn, drawn
