"""Every trial is dealt in a batch, and a single trial is a batch of one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from signalry.core.device import CPU
from signalry.core.random import stream, uniform
from signalry.games.boards import Boards, Deal, Inputs, Side
from signalry.records.live import Layout
from signalry.worlds.batches import Draw, Sampler
from signalry.worlds.concepts.scheme import UNSEEN_PATTERN, Concept, Stage
from signalry.worlds.dataset import Dataset
from signalry.worlds.inputs.sources import InputSpec

_LARGEST_BATCH = 256
_TWISTER = slice(24, 24 + 8 * 624)  # the Mersenne Twister's bytes in a CPU generator's state


@dataclass(frozen=True)
class Dealer:
    """Deals trials of named items, as studies and people play them."""

    deal: Callable[[int, torch.Generator], list[Layout]]

    def __call__(self, rng: np.random.Generator) -> Layout:
        """One trial, which is as hard to predict as `rng`."""
        # Torch uses 32 bits of a seed: so few that a player could search them for the board.
        state = torch.Generator().get_state()
        state.numpy()[_TWISTER].view(np.uint64)[:] = rng.integers(2**32, size=624)
        return self.deal(1, torch.Generator().set_state(state))[0]

    def trials(self, *name: int | str) -> Iterator[Layout]:
        """The endless trials of the stream with this name, however many of them are taken."""
        rng, size = stream(CPU, *name), 1
        while True:
            yield from self.deal(size, rng)
            size = min(2 * size, _LARGEST_BATCH)


@dataclass(frozen=True)
class SampledBatches:
    """The batches of a built-in game, whose `draw` takes them from a world's sampler."""

    draw: Callable[[Sampler, range, torch.Generator, bool], tuple[Tensor, Draw, Draw]]
    dataset: Dataset
    sampler: Sampler
    concepts: Sequence[Concept]  # empty if the games are about none
    spec: InputSpec | None = None

    @property
    def limit(self) -> int | None:
        return self.sampler.limit

    def deal(self, games: range, rng: torch.Generator, *, listener: bool = True) -> Deal:
        numbers, first, second = self.draw(self.sampler, games, rng, listener)
        return Deal(
            self._shuffled(first, rng),
            self._shuffled(second, rng),
            lambda: [self.concepts[n] if self.concepts else None for n in numbers.tolist()],
        )

    def layouts(self, count: int, rng: torch.Generator) -> list[Layout]:
        return [Layout(**fields) for fields in self.deal(range(count), rng).layouts()]

    def _shuffled(self, drawn: Draw, rng: torch.Generator) -> Side:
        """In a random order, so that a place on the board says nothing."""
        index = torch.cat([drawn.targets, drawn.distractors], 1)
        order = uniform(rng, *index.shape).argsort(1)
        inputs = Inputs(drawn.pictures, index.gather(1, order))
        numbers = drawn.items[inputs.index]
        boards = Boards(self.dataset, numbers, inputs, self.spec, self.sampler)
        return Side(boards, order < drawn.targets.shape[1])


@dataclass(frozen=True)
class OwnBatches:
    """A run's batches of a user's game. Its unseen games use held-out items."""

    title: str
    dealers: Sequence[Dealer]  # of the items for training, and of the held-out ones
    dataset: Dataset
    stage: Stage
    spec: InputSpec
    limit = None
    concepts = ()

    def deal(self, games: range, rng: torch.Generator, *, listener: bool = True) -> Deal:
        pattern = UNSEEN_PATTERN[self.stage if self.dataset.held_out else "train"]
        unseen = [pattern[game % len(pattern)] for game in games]
        dealt = [iter(one.deal(unseen.count(side), rng)) for side, one in enumerate(self.dealers)]
        layouts = [next(dealt[side]) for side in unseen]
        deal = Deal.of(self.dataset, layouts)
        speaker, hearer = (self._with_inputs(side, rng) for side in (deal.speaker, deal.listener))
        return Deal(speaker, hearer, lambda: list(map(self._concept, layouts, unseen)))

    def _with_inputs(self, side: Side, rng: torch.Generator) -> Side:
        inputs = side.boards.inputs(self.spec, rng if self.stage == "train" else None)
        boards = replace(side.boards, sampled=inputs, spec=self.spec)
        return Side(boards, side.targets.to(self.spec.device))

    def _concept(self, layout: Layout, unseen: int) -> Concept:
        """The one that the game names, or else the kinds of its targets."""
        if layout.concept:
            return Concept(layout.concept, self.title, not unseen)
        names = [layout.speaker_board[place] for place in layout.speaker_targets]
        items = (self.dataset.items[self.dataset.numbers[name]] for name in names)
        features = {(key, f"{key}={value}") for i in items for key, value in i.attributes.items()}
        kinds = "; ".join(sorted(set(map(self.dataset.kind, names))))
        return Concept(kinds, self.title, not unseen, features=tuple(sorted(features)))
