"""KiloGram's tangrams, dealt on boards of similar-looking ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize

from signalry.core.device import CPU
from signalry.core.random import uniform
from signalry.worlds.batches import BoardSampler
from signalry.worlds.concepts.kinds import one_concept_each
from signalry.worlds.concepts.scheme import Scheme, Unsplit
from signalry.worlds.dataset import Dataset
from signalry.worlds.downloads import fetched
from signalry.worlds.inputs.pretrained import cached, siglip_features
from signalry.worlds.item import Item
from signalry.worlds.split import SplitPlan
from signalry.worlds.tangrams.kilogram import KiloGram
from signalry.worlds.world import World

IMAGE_MODEL = "google/siglip-base-patch16-224"
_BLOCKS = 3  # of similar tangrams on a board: 4, 3 and 3 on a board of ten
_TEMPERATURE = 0.055


class Tangrams(World):
    """`data` is KiloGram's folder; if None, the fetched copy."""

    def items(self) -> Iterator[Item]:
        dataset = self.open_dataset(SplitPlan())
        return map(dataset.item, dataset.names)

    def open_dataset(self, plan: SplitPlan) -> Dataset:
        return TangramDataset(KiloGram(self.data or fetched("kilogram")), plan)


class TangramDataset(Dataset):
    def __init__(self, kilogram: KiloGram, plan: SplitPlan) -> None:
        described = kilogram.descriptions
        items = [Item(n, description=[one.whole for one in described[n]]) for n in kilogram.names]
        super().__init__("the tangrams world", items, plan)
        self.kilogram, self.crowd_descriptions = kilogram, described

    def _items_alone(self) -> frozenset[str]:
        return self.kilogram.held_out(self.plan.seed)

    def _make_scheme(self, given: Unsplit) -> Scheme:
        plan = given.plan
        if plan.single_objects and plan.held_out is None and plan.stored is None:
            plan = replace(plan, held_out=tuple(self._items_alone()))
        return one_concept_each(given._replace(plan=plan, twins=dict))

    def item(self, name: str) -> Item:
        return replace(super().item(name), image=self.image_sources[self.numbers[name]])

    def resolve(self, name: str) -> str:
        return self.kilogram.resolve(name)

    def image(self, name: str, side: int = 0) -> Image:
        return self.kilogram.image(name)

    def features(self, backbone: str = "", device: torch.device = CPU) -> Tensor:
        return cached(
            lambda: siglip_features(IMAGE_MODEL, self.image_sources),
            IMAGE_MODEL,
            self.kilogram.digest(),
        )

    @cached_property
    def image_sources(self) -> list[Image]:
        return list(map(self.image, self.names))

    def named_boards(self, names: Sequence[str]) -> BoardSampler:
        numbers = torch.tensor([self.numbers[name] for name in names])
        return _SimilarTangrams(numbers, self._directions[numbers])

    @cached_property
    def _directions(self) -> Tensor:
        return normalize(self.features())


class _SimilarTangrams(BoardSampler):
    """Each block has one uniformly drawn tangram, and others drawn by similarity to it."""

    def __init__(self, numbers: Tensor, directions: Tensor) -> None:
        self._numbers, self._similarity = numbers, directions @ directions.T / _TEMPERATURE

    def boards(self, count: int, size: int, rng: torch.Generator) -> Tensor:
        board = torch.empty(count, 0, dtype=torch.long)

        def extended(scores: Tensor, more: int) -> Tensor:
            # The largest Gumbel-perturbed scores are a softmax draw without replacement.
            noise = -(-uniform(rng, *scores.shape).clamp_min(1e-20).log()).log()
            free = (scores + noise).scatter(1, board, -torch.inf)
            return torch.cat([board, free.topk(more).indices], 1)

        for block in np.array_split(range(size), min(_BLOCKS, size // 2)):
            board = extended(torch.zeros(count, len(self._numbers)), 1)
            board = extended(self._similarity[board[:, -1]], len(block) - 1)
        return self._numbers[board]
