"""The reconstruction game: the teacher sees one item, and the student names its attributes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from signalry.core import SignalryError
from signalry.games.boards import Boards, Deal, Inputs, Side
from signalry.games.game import Batches, Dealer, Game
from signalry.games.settings import ONLY_FOR_RUNS, RECONSTRUCTION
from signalry.worlds.batches import Size
from signalry.worlds.concepts.scheme import Stage
from signalry.worlds.dataset import Dataset
from signalry.worlds.inputs.sources import InputSpec
from signalry.worlds.item import Item
from signalry.worlds.registry import MAX_ALL_VALUES


class ReconstructionGame(Game):
    """In place of a board, the listener has every value of every attribute, and picks one of each.

    It can score picks once `batches` has shown it the dataset.
    """

    name = RECONSTRUCTION
    many_picks = True
    distractors = 0
    _sizes: list[int]  # the number of values of each attribute

    def answers(self, dataset: Dataset) -> int:
        if (count := sum(dataset.attributes.sizes)) > MAX_ALL_VALUES:
            raise SignalryError(
                f"the student would name one of {count:,} items or classes of {dataset.source}, "
                f"and the limit is {MAX_ALL_VALUES:,}; use fewer, or give them attributes"
            )
        return count

    def by_attribute(self, picks: Tensor, targets: Tensor) -> Tensor:
        """(trials, attributes): whether the right value, and no other, was picked."""
        return torch.stack([own.all(1) for own in (picks == targets).split(self._sizes, 1)], 1)

    def accuracy(self, picks: Tensor, targets: Tensor) -> Tensor:
        return self.by_attribute(picks, targets).float().mean(1)

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        log_p = torch.cat([own.log_softmax(1) for own in scores.float().split(self._sizes, 1)], 1)
        return -(log_p * targets).sum(1) / len(self._sizes)

    def picks(self, scores: Tensor) -> Tensor:
        parts = scores.split(self._sizes, 1)
        best = [torch.arange(p.shape[1], device=p.device) == p.argmax(1, True) for p in parts]
        return torch.cat(best, 1)

    def dealer(self, dataset: Dataset, *, held_out: bool) -> Dealer:
        raise SignalryError(ONLY_FOR_RUNS)

    def batches(self, dataset: Dataset, stage: Stage, spec: InputSpec, **sampling: Any) -> Batches:
        self.answers(dataset)
        dataset.inputs(spec)  # refuses an encoder that cannot take these items
        self._sizes = dataset.attributes.sizes
        sampler = dataset.sampler(stage, spec, **sampling)
        everything = torch.arange(sum(self._sizes), device=spec.device)
        places = torch.from_numpy(dataset.attributes.places).to(spec.device)

        def deal(games: range, rng: torch.Generator, listener: bool) -> Deal:
            concepts, [drawn] = sampler.draw(games, [Size(1, 0)], rng)
            items, inputs = drawn.items[drawn.targets], Inputs(drawn.pictures, drawn.targets)
            answers = everything.expand(len(items), -1)
            right = places[concepts if dataset.drawn else items[:, 0]]
            targets = torch.zeros_like(answers, dtype=torch.bool).scatter(1, right, True)
            return Deal(
                Side(Boards(dataset, items, inputs, spec, sampler), torch.ones_like(items).bool()),
                Side(_Answers(dataset, answers), targets),
                lambda: [dataset.concepts[number] for number in concepts.tolist()],
            )

        return Batches(deal, sampler.limit, dataset.concepts)


@dataclass(frozen=True)
class _Answers(Boards):
    """What a listener can name. They are the same in every game, so they tell it nothing."""

    @cached_property
    def names(self) -> list[list[str]]:
        return [[item.name for item in self.items(0)]] * len(self.numbers)

    def inputs(self, spec: InputSpec, rng: torch.Generator | None = None) -> Inputs:
        """Only their number counts, so each has an empty vector."""
        index = self.numbers.to(spec.device)
        return Inputs(torch.empty(index.shape[1], 0, device=spec.device), index)

    def items(self, row: int) -> list[Item]:
        attributes = self.dataset.attributes
        pairs = zip(attributes.names, attributes.values, strict=True)
        return [Item(f"{name}={value}", {name: value}) for name, own in pairs for value in own]
