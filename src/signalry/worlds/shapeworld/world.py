"""ShapeWorld: images that are drawn anew or read from files, and a fixed gallery of named ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor

from signalry.core import SignalryError
from signalry.core.device import CPU
from signalry.core.random import choose, cumulative, distinct, integers, stream
from signalry.worlds.batches import Draw, Drawn, ItemSampler, Sampler, Size
from signalry.worlds.concepts.logic import Mask
from signalry.worlds.concepts.scheme import (
    Concept,
    ConceptSchedule,
    Distances,
    IndexSampler,
    Indices,
    Stage,
    concept_weights,
)
from signalry.worlds.dataset import Dataset, Phrasing
from signalry.worlds.inputs.pictures import Pictures, locate_object
from signalry.worlds.inputs.sources import InputSource, InputSpec
from signalry.worlds.item import Attributes, Item
from signalry.worlds.shapeworld import concepts as shapes
from signalry.worlds.shapeworld.concepts import COLOURS, FORMULAS, KINDS, SHAPES
from signalry.worlds.shapeworld.files import StoredGames, missing_concepts
from signalry.worlds.shapeworld.renderer import CANVAS, Renderer
from signalry.worlds.split import Split, SplitPlan
from signalry.worlds.world import World

_KINDS = {f"{colour} {shape}": {"colour": colour, "shape": shape} for colour, shape in KINDS}
_TYPES = [formula.type for formula in FORMULAS]
_MOST_DISTRACTORS = 10  # on a board of named items


PHRASING = Phrasing(
    synonyms={
        "red": ("red", "crimson", "scarlet", "ruby"),
        "blue": ("blue", "navy", "azure", "cobalt"),
        "green": ("green", "lime", "emerald"),
        "yellow": ("yellow", "golden", "lemon"),
        "white": ("white", "ivory", "snowy"),
        "gray": ("gray", "grey", "silver", "ashen"),
        "circle": ("circle", "disc", "dot", "ball"),
        "square": ("square", "box", "tile"),
        "rectangle": ("rectangle", "bar", "brick", "oblong"),
        "ellipse": ("ellipse", "oval", "egg"),
        "triangle": ("triangle", "wedge", "pyramid"),
    },
    phrases=(
        "{colour} {shape}",
        "the {colour} {shape}",
        "a {shape} that is {colour}",
        "pick the {colour} {shape}",
        "{shape} in {colour}",
        "the {colour} one",
        "the only {shape}",
    ),
    reserved_phrases=("find something {colour} shaped like a {shape}", "my {shape} looks {colour}"),
)


class ShapeWorld(World):
    """`data` is a folder of Mu & Goodman's files, from which a run then takes its games."""

    def items(self) -> Iterator[Item]:
        dataset = self.open_dataset(SplitPlan())
        return map(dataset.item, dataset.names)

    def open_dataset(self, plan: SplitPlan) -> Dataset:
        return ShapeDataset(plan, self.data)


class ShapeDataset(Dataset):
    """The gallery's items have names like "red circle 7". An eighth of each kind is held out."""

    drawn = True
    phrasing = PHRASING

    def __init__(self, plan: SplitPlan, data: Path | None = None) -> None:
        # In a game of sets, the held-out targets of both boards may all be of one kind.
        self._per_kind = each = 64 if plan.single_objects else 8 * 2 * _MOST_DISTRACTORS
        self._trained = each if plan.held_out == 0 else each - each // 8
        items = [
            Item(f"{kind} {n}", attributes)
            for kind, attributes in _KINDS.items()
            for n in range(each)
        ]
        super().__init__("ShapeWorld", items, plan)
        self._data = data

    @cached_property
    def split(self) -> Split:
        """A concept that the training file has no game about is held out too."""
        plan = self.plan
        if not plan.of_concepts:
            return Split()
        if (stored := plan.stored_among(f.name for f in FORMULAS)) is not None:
            return Split(stored)
        return Split(shapes.held_out(plan.seed) | missing_concepts(self._data))

    @cached_property
    def held_out(self) -> frozenset[str]:
        """The gallery's last images of each kind, unless nothing is held out."""
        each, first = self._per_kind, self._trained
        return frozenset(name for n, name in enumerate(self.names) if n % each >= first)

    def item(self, name: str) -> Item:
        if name not in self.numbers:  # an item that a sampler drew; its image is in its batch
            return Item(name, _KINDS.get(name, {}))
        return replace(super().item(name), image=self.image(name))

    def kind(self, name: str) -> str:
        return name.rpartition(" ")[0] if name in self.numbers else name

    def image(self, name: str, side: int = 0) -> Image:
        return self._gallery.image(self.numbers[name])

    def picture(self, name: str) -> Image:
        return close_up(self.image(name))

    def features(self, backbone: str = "", device: torch.device = CPU) -> Tensor:
        crop, colour, _ = locate_object(self._gallery)
        # Scaled up, or the 3 colour features would be lost among the 256 shape features.
        return torch.cat([crop, 8 * colour], 1)

    def _views(self, items: Tensor, rng: torch.Generator | None) -> Pictures:
        parts = (self._gallery.patches, self._gallery.corners)
        patches, corners = (part[items.cpu()].to(items.device) for part in parts)
        return Pictures(patches, corners, CANVAS)

    def _inputs(self, spec: InputSpec) -> InputSource:
        if spec.side != CANVAS:
            raise SignalryError(f"agents.encoder should have image_size = {CANVAS} for ShapeWorld")
        return InputSource((3, CANVAS, CANVAS), self._views)

    @cached_property
    def _gallery(self) -> Pictures:
        kinds = torch.arange(len(self.names)) // self._per_kind
        return Renderer(CPU).draw(kinds, stream(CPU, self.plan.seed, "gallery"))

    @cached_property
    def concepts(self) -> list[Concept]:
        unseen = self.split.concepts
        return [Concept(f.name, f.type, f.name not in unseen, *f.structure) for f in FORMULAS]

    @cached_property
    def attributes(self) -> Attributes:
        """Drawn images have no numbers, so the rows are concepts: those that name one kind."""
        kinds = [formula.extension.argmax() for formula in FORMULAS]
        codes = np.stack(np.divmod(kinds, len(SHAPES)), 1)
        return Attributes(["colour", "shape"], [list(COLOURS), list(SHAPES)], codes)

    def distances(self) -> Mapping[str, Distances]:
        return {"edit": shapes.edit_distances(), "hausdorff": shapes.hausdorff_distances()}

    def fingerprints(self) -> dict[str, str]:
        return {}  # its concepts are always the same

    def sampler(
        self, stage: Stage, spec: InputSpec, *, pool: int = 0, hide_held_out: bool = False
    ) -> Sampler:
        single, device = self.plan.single_objects, spec.device
        playable = np.array([f.names_one_kind or not single for f in FORMULAS])
        seen = playable & self._seen
        if self._data is not None:
            stored = StoredGames(self._data, stage, seen if stage == "train" else playable, device)
            return Sampler(ItemSampler(stored.draw, stored.views), stored.item_name, stored.limit)
        kinds = _ConceptKinds(stage, seen, playable & ~seen, device, hide=hide_held_out and single)
        renderer = Renderer(device)

        def examples(concepts: Tensor, size: Size, rng: torch.Generator) -> Draw:
            boards = kinds.draw(concepts, size, rng)
            if not pool:
                return Draw.of(
                    boards, size.targets, lambda items, _: renderer.draw(items, rng), None
                )
            if stage == "train":
                slots = integers(rng, 0, pool, *boards.shape)
            else:  # no image is twice on a board, so each game is distributed as without a pool
                first = integers(rng, 0, pool, len(boards), 1)
                slots = (first + torch.arange(sum(size), device=rng.device)) % pool
            items = torch.arange(len(KINDS) * pool, device=rng.device) // pool
            index = (boards * pool + slots).split(list(size), 1)
            return Draw(renderer.draw(items, rng), items, *index)

        def draw(games: range, sizes: Sequence[Size], rng: torch.Generator) -> Drawn:
            concepts = kinds.schedule.draw(games, rng)
            return concepts, [examples(concepts, size, rng) for size in sizes]

        return Sampler(draw, list(_KINDS).__getitem__)

    def named_examples(self, *, held_out: bool) -> IndexSampler:
        """Games of the gallery's images. No game has one twice."""
        kinds = _ConceptKinds("unseen" if held_out else "train", self._seen, ~self._seen, CPU)
        gallery = torch.arange(len(self.names)).view(len(KINDS), -1)
        images = gallery.tensor_split([self._trained], 1)[held_out]

        def draw(games: range, targets: int, distractors: int, rng: torch.Generator) -> Indices:
            concepts = kinds.schedule.draw(games, rng)
            boards = kinds.draw(concepts, Size(targets, distractors), rng)
            # No kind is on both sides, so a side's different slots make all items different.
            each = torch.full_like(concepts, images.shape[1])
            slots = distinct(rng, each, max(targets, distractors))
            items = images[boards, torch.cat([slots[:, :targets], slots[:, :distractors]], 1)]
            return concepts, items[:, :targets], items[:, targets:]

        return draw

    @cached_property
    def _seen(self) -> NDArray[np.bool_]:
        return np.array([concept.seen for concept in self.concepts])

    def likeliest_concept(self, board: Sequence[str], targets: Sequence[bool]) -> str:
        """The concept with the highest posterior, among those that are dealt on such a board."""
        kinds = [self.numbers[name] // self._per_kind for name in board]
        likelihoods = _kind_weights()[1 - np.array(targets, int), :, kinds].prod(0)
        prior = self._priors[int(board[0] in self.held_out)]
        return FORMULAS[int((prior * likelihoods).argmax())].name

    @cached_property
    def _priors(self) -> NDArray[np.float64]:
        """The weight of each concept, on seen boards and on held-out ones."""
        return concept_weights(_TYPES, self._seen, ~self._seen).numpy()


@cache
def _kind_weights() -> NDArray[np.float64]:
    """The probability of drawing each kind: (target or distractor, formulas, kinds)."""
    return np.array([[f.kind_weights(targets=side) for f in FORMULAS] for side in (True, False)])


def close_up(image: Image) -> Image:
    """Crops most of the black margin, so that a small object can be seen on a phone.

    The window has a minimum size, so that larger objects still look larger.
    """
    left, top, right, bottom = image.getbbox() or (0, 0, *image.size)
    side = max(right - left + 2, bottom - top + 2, 3 * image.width // 8)
    if side >= min(image.size):
        return image
    left, top = (left + right - side) // 2, (top + bottom - side) // 2
    return image.crop((left, top, left + side, top + side))


class _ConceptKinds:
    """Draws each game's concept, and the kinds of its targets and distractors."""

    def __init__(
        self, stage: Stage, seen: Mask, unseen: Mask, device: torch.device, *, hide: bool = False
    ) -> None:
        self.schedule = ConceptSchedule(stage, concept_weights(_TYPES, seen, unseen), device)
        weights = _kind_weights().copy()
        if hide:
            # Agents who meet an object only as a distractor learn never to pick it.
            hidden = np.any([f.extension for f in compress(FORMULAS, unseen)], axis=0)
            weights[1, seen] *= ~hidden
        self._kind_tables = cumulative(torch.from_numpy(weights)).to(device)

    def draw(self, concepts: Tensor, size: Size, rng: torch.Generator) -> Tensor:
        """(games, places), with the targets first."""
        tables = self._kind_tables.index_select(1, concepts)
        return torch.cat([choose(rng, *pair) for pair in zip(tables, size, strict=True)], 1)
