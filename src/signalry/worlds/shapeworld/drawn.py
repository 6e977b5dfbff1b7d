"""ShapeWorld games whose images are drawn on demand, or taken from its gallery."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from signalry.core.random import choose, cumulative, distinct, integers
from signalry.worlds.batches import Draw, Size
from signalry.worlds.concepts.scheme import ConceptSchedule, Stage
from signalry.worlds.shapeworld.concepts import FORMULAS, KINDS, Mask
from signalry.worlds.shapeworld.renderer import Renderer


class ConceptKinds:
    """Draws each game's concept, and the kinds of its targets and distractors."""

    def __init__(
        self, stage: Stage, seen: Mask, unseen: Mask, device: torch.device, *, hide: bool = False
    ) -> None:
        self.schedule = ConceptSchedule(stage, [f.type for f in FORMULAS], seen, unseen, device)
        weights = np.array([[f.kind_weights(targets=r) for f in FORMULAS] for r in (True, False)])
        if hide:
            # Agents who meet an object only as a distractor learn never to pick it.
            hidden = np.any([f.extension for f in compress(FORMULAS, unseen)], axis=0)
            weights[1, seen] *= ~hidden
        self._kind_tables = cumulative(torch.from_numpy(weights)).to(device)

    def draw(self, concepts: Tensor, size: Size, rng: torch.Generator) -> Tensor:
        """(games, places), with the targets first."""
        tables = self._kind_tables.index_select(1, concepts)
        return torch.cat([choose(rng, *pair) for pair in zip(tables, size, strict=True)], 1)


@dataclass(frozen=True)
class GalleryGames:
    """Games of the gallery's images. No game has one twice."""

    kinds: ConceptKinds
    images: Tensor  # (kinds, images): the numbers of those that may be used

    def draw(
        self, games: range, targets: int, distractors: int, rng: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        concepts = self.kinds.schedule.draw(games, rng)
        kinds = self.kinds.draw(concepts, Size(targets, distractors), rng)
        # No kind is on both sides, so a side's different slots make all items different.
        each = torch.full_like(concepts, self.images.shape[1])
        slots = distinct(rng, each, max(targets, distractors))
        items = self.images[kinds, torch.cat([slots[:, :targets], slots[:, :distractors]], 1)]
        return concepts, items[:, :targets], items[:, targets:]


class DrawnGames:
    limit = None

    def __init__(self, kinds: ConceptKinds, stage: Stage, device: torch.device, pool: int) -> None:
        self._kinds, self._pool, self._training = kinds, pool, stage == "train"
        self._renderer = Renderer(device)

    def draw(
        self, games: range, sizes: Sequence[Size], rng: torch.Generator
    ) -> tuple[Tensor, list[Draw]]:
        concepts = self._kinds.schedule.draw(games, rng)
        return concepts, [self._examples(concepts, size, rng) for size in sizes]

    def item_name(self, item: int) -> str:
        return " ".join(KINDS[item])

    def _examples(self, concepts: Tensor, size: Size, rng: torch.Generator) -> Draw:
        kinds = self._kinds.draw(concepts, size, rng)
        if self._pool:
            items = torch.arange(len(KINDS) * self._pool, device=rng.device) // self._pool
            index = kinds * self._pool + self._slots(len(kinds), sum(size), rng)
        else:
            items = kinds.flatten()
            index = torch.arange(len(items), device=rng.device).view_as(kinds)
        pictures = self._renderer.draw(items, rng)
        return Draw(pictures, items, index[:, : size.targets], index[:, size.targets :])

    def _slots(self, games: int, places: int, rng: torch.Generator) -> Tensor:
        if self._training:
            return integers(rng, 0, self._pool, games, places)
        # No image is twice on a board, so each game is distributed as it is without a pool.
        first = integers(rng, 0, self._pool, games, 1)
        return (first + torch.arange(places, device=rng.device)) % self._pool
