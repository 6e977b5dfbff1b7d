"""A fixed gallery of ShapeWorld images, for games in English."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from signalry.core import SignalryError
from signalry.core.random import stream
from signalry.worlds.catalogue import BOARD_SIZE
from signalry.worlds.inputs.pictures import look_at_ink, paste
from signalry.worlds.shapeworld import concepts
from signalry.worlds.shapeworld.concepts import FORMULAS, KINDS
from signalry.worlds.shapeworld.renderer import Renderer

_MAX_SET_SIZE = 10


class Gallery:
    """Items have names like "red circle 7". The last eighth of each kind is held out."""

    _per_kind = 64

    def __init__(self, split_seed: int) -> None:
        cpu, each = torch.device("cpu"), self._per_kind
        self._split = each - each // 8
        kinds = torch.arange(len(KINDS) * each) // each
        self._pictures = Renderer(cpu).draw(kinds, stream(cpu, split_seed, "gallery"))
        self.names = [f"{colour} {shape} {n}" for colour, shape in KINDS for n in range(each)]
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self.held_out = frozenset(
            name for number, name in enumerate(self.names) if number % each >= self._split
        )

    def board(self, rng: np.random.Generator, *, held_out: bool) -> list[str]:
        """Ten different kinds, so that the target can always be named."""
        kinds = rng.choice(len(KINDS), BOARD_SIZE, replace=False)
        images = rng.integers(*self._range(held_out), BOARD_SIZE)
        return [self.names[number] for number in kinds * self._per_kind + images]

    def image(self, name: str) -> Image.Image:
        one, pictures = [self._numbers[name]], self._pictures
        whole = paste(pictures.patches[one], pictures.corners[one], pictures.canvas)[0]
        return Image.fromarray((255 * whole).round().byte().permute(1, 2, 0).numpy())

    def features(self) -> Tensor:
        crop, colour, _ = look_at_ink(self._pictures)
        # Three numbers of colour would drown among 256 of form.
        return torch.cat([crop, 8 * colour], 1)

    def meaning(self, name: str) -> str:
        return name.rpartition(" ")[0]

    def resolve(self, name: str) -> str:
        if name not in self._numbers:
            raise SignalryError(f"{name!r:.60} is not a ShapeWorld item like 'red circle 7'")
        return name

    def _range(self, held_out: bool) -> tuple[int, int]:
        return (self._split, self._per_kind) if held_out else (0, self._split)


class ConceptGallery(Gallery):
    """With the concepts, split and hard sampling of the emergent games."""

    _per_kind = 8 * 2 * _MAX_SET_SIZE  # both boards' held-out targets may be of one kind

    def __init__(self, split_seed: int) -> None:
        super().__init__(split_seed)
        unseen = concepts.held_out(split_seed)
        self._chances = {}
        for held_out in (False, True):
            types = [f.type if (f.name in unseen) == held_out else None for f in FORMULAS]
            shares = np.array([1 / types.count(one) if one else 0 for one in types])
            self._chances[held_out] = shares / shares.sum()
        # (formulas, distractor or target, kinds)
        self._weights = np.array(
            [[f.kind_weights(targets=side) for side in (False, True)] for f in FORMULAS]
        )

    def examples(
        self, rng: np.random.Generator, count: int, *, held_out: bool
    ) -> tuple[str, list[str], list[str]]:
        concept = rng.choice(len(FORMULAS), p=self._chances[held_out])
        kinds = np.concatenate([rng.choice(len(KINDS), count, p=p) for p in self._weights[concept]])
        low, high = self._range(held_out)
        # No kind is on both sides, so a side's different numbers make all items different.
        images = low + np.tile(rng.choice(high - low, count, replace=False), 2)
        names = [self.names[number] for number in kinds * self._per_kind + images]
        return FORMULAS[concept].name, names[count:], names[:count]

    def likeliest_concept(self, board: Sequence[str], targets: Sequence[bool]) -> str:
        """By Bayes' rule, among the concepts that are dealt on such a board."""
        kinds = [self._numbers[name] // self._per_kind for name in board]
        likelihoods = self._weights[:, np.array(targets, int), kinds].prod(1)
        prior = self._chances[board[0] in self.held_out]
        return FORMULAS[int((prior * likelihoods).argmax())].name
