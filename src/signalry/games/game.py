"""The rules of the ref, setref and concept games: dealing and scoring."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from signalry.core.random import uniform
from signalry.games.boards import Boards, Deal, Side
from signalry.worlds.world import Examples, Size, Supply


@dataclass(frozen=True)
class Game:
    name: str
    set_size: int
    new_images: int = 0  # how many of the listener's targets, and distractors, are its own
    forced_choice: bool = False

    @property
    def single_objects(self) -> bool:
        return self.name == "ref"

    def deal(self, supply: Supply, games: range, rng: torch.Generator) -> Deal:
        shared = self.set_size - self.new_images
        sizes = [Size(1 if self.single_objects else shared, shared)] if shared else []
        if self.new_images:
            sizes += [Size(self.new_images, self.new_images)] * 2
        concepts, drawn = supply.draw(games, sizes, rng)
        if self.new_images and shared:
            drawn = [drawn[0] + own for own in drawn[1:]]
        if self.single_objects and not self.forced_choice:
            drawn = [replace(drawn[0], targets=drawn[0].targets.expand(-1, self.set_size))]
        return Deal(concepts, _lay_out(drawn[0], rng), _lay_out(drawn[-1], rng))

    def picks(self, scores: Tensor) -> Tensor:
        if self.forced_choice:
            return torch.arange(scores.shape[1], device=scores.device) == scores.argmax(1, True)
        return scores > 0

    def accuracy(self, picks: Tensor, targets: Tensor) -> Tensor:
        """For each game: the share of images judged rightly, or 0 or 1 under forced choice."""
        right = picks == targets
        return right.all(1).float() if self.forced_choice else right.float().mean(1)

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy for each game."""
        scores, truth = scores.float(), targets.float()
        if self.forced_choice:
            return -(scores.log_softmax(1) * truth).sum(1)
        return functional.binary_cross_entropy_with_logits(scores, truth, reduction="none").mean(1)


def _lay_out(examples: Examples, rng: torch.Generator) -> Side:
    """In a random order, so that a place on the board says nothing."""
    index = torch.cat([examples.targets, examples.distractors], 1)
    order = uniform(rng, *index.shape).argsort(1)
    index = index.gather(1, order)
    targets = order < examples.targets.shape[1]
    return Side(Boards(examples.pictures, index), targets, examples.items[index])
