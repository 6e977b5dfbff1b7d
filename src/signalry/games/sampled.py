"""Fast batches for the built-in games, from a world's sampler."""

from typing import Any

import torch
from torch import Tensor

from signalry.core.random import uniform
from signalry.games.boards import Boards, Deal, Inputs, Side
from signalry.games.game import Batches, Game
from signalry.worlds.batches import Draw, Sampler
from signalry.worlds.concepts.scheme import Stage
from signalry.worlds.dataset import Dataset
from signalry.worlds.inputs.sources import InputSpec


class SampledGame(Game):
    def batches(self, dataset: Dataset, stage: Stage, spec: InputSpec, **sampling: Any) -> Batches:
        dataset.inputs(spec)  # refuses an encoder that cannot take these items
        return _Sampled(self, dataset, spec, dataset.sampler(stage, spec, **sampling))

    def draw(
        self, sampler: Sampler, games: range, rng: torch.Generator, *, listener: bool
    ) -> tuple[Tensor, Draw, Draw]:
        """Each game's concept, the speaker's images and the listener's."""
        raise NotImplementedError


class _Sampled:
    def __init__(
        self, game: SampledGame, dataset: Dataset, spec: InputSpec, sampler: Sampler
    ) -> None:
        self._game, self._dataset, self._spec, self._sampler = game, dataset, spec, sampler
        self.limit, self.concepts = sampler.limit, dataset.concepts

    def deal(self, games: range, rng: torch.Generator, *, listener: bool = True) -> Deal:
        numbers, first, second = self._game.draw(self._sampler, games, rng, listener=listener)
        return Deal(
            self._shuffled(first, rng),
            self._shuffled(second, rng),
            lambda: [self.concepts[number] for number in numbers.tolist()],
        )

    def _shuffled(self, drawn: Draw, rng: torch.Generator) -> Side:
        """In a random order, so that a place on the board says nothing."""
        index = torch.cat([drawn.targets, drawn.distractors], 1)
        order = uniform(rng, *index.shape).argsort(1)
        inputs = Inputs(drawn.pictures, index.gather(1, order))
        numbers = drawn.items[inputs.index]
        boards = Boards(self._dataset, numbers, inputs, self._spec, self._sampler)
        return Side(boards, order < drawn.targets.shape[1])
