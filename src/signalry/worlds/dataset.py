"""A world after it has been opened and split: all that games and agents know of it."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from math import ceil
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor

from signalry.core import SignalryError
from signalry.core.device import CPU
from signalry.core.random import stream
from signalry.core.shuffling import hashed_order
from signalry.worlds.attributes import Attributes
from signalry.worlds.batches import ItemSampler, PooledSampler, Sampler
from signalry.worlds.concepts.schedule import FIRST_UNSEEN_TEST
from signalry.worlds.concepts.scheme import Concept, Distances, IndexSampler, Scheme, Stage
from signalry.worlds.inputs import images
from signalry.worlds.inputs.features import frozen_features
from signalry.worlds.inputs.sources import ImageSource, InputSource, InputSpec, VectorSource
from signalry.worlds.item import Item
from signalry.worlds.split import Split, SplitPlan, Twins, with_twins

_PICTURE_SIDE, _IMAGE_SIDE = 144, 384  # for people, and for vision-language models


class Dataset:
    """Games draw from it one trial at a time (`board`, `examples`) or in batches (`sampler`).

    Everything is computed on demand, so a game is refused only for what that game needs.
    """

    drawn: ClassVar[bool] = False  # whether its samplers draw new images, in place of its items
    # What several people called each item, and its parts.
    crowd_descriptions: Mapping[str, Sequence[tuple[str, Sequence[str]]]] = {}

    def __init__(
        self,
        source: str,
        items: Sequence[Item],
        plan: SplitPlan,
        scheme: Callable[[SplitPlan, Twins], Scheme] | None = None,
        kind_lines: Callable[[int], list[str]] = lambda item: [],
        *,
        vectors: NDArray[np.float32] | None = None,
        tests: Mapping[str, Callable[[Item], bool]] | None = None,
        descriptions: Callable[[], Mapping[str, Sequence[str]]] = dict,
        item_distances: Callable[[Sequence[int]], Mapping[str, Distances]] = lambda items: {},
        attributes: Attributes | None = None,
    ) -> None:
        """`kind_lines` gives an item's class, or a line for each of its attributes."""
        self.source, self.items, self.plan, self.vectors = source, items, plan, vectors
        self._attributes = attributes
        self.tests, self.item_distances = tests or {}, item_distances
        self._make_scheme, self._kind_lines = scheme, kind_lines
        self._descriptions = cache(descriptions)
        self.inputs = cache(self._inputs)

    # Items

    @cached_property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    @cached_property
    def attributes(self) -> Attributes:
        """What can be named of each item: its attributes, or else its class, or else itself."""
        if self._attributes and self._attributes.names:
            return self._attributes
        return Attributes.single("item", list(map(self.kind, self.names)))

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def item(self, name: str) -> Item:
        """The item of this name, with its descriptions filled in."""
        item = self.items[self.numbers[name]]
        return replace(item, description=self._descriptions().get(name, item.description))

    def descriptions(self, name: str) -> Sequence[str]:
        found = self._descriptions().get(name, self.items[self.numbers[name]].description)
        return [found] if isinstance(found, str) else found or []

    def kind(self, name: str) -> str:
        """What a description of this item is about. Several items may be of one kind."""
        return ", ".join(self._kind_lines(self.numbers[name])) or name

    def resolve(self, name: str) -> str:
        """The item that a file of real games means by this name."""
        if name not in self.numbers:
            raise SignalryError(
                f"{self.source} has no item {name!r:.60}; its names are like {self.names[0]!r}"
            )
        return name

    def image(self, name: str, side: int = _IMAGE_SIDE) -> Image:
        """The item's image or, if it has none, its attributes drawn as text."""
        number = self.numbers[self.resolve(name)]
        if self.items[number].image is None:
            return images.card(self._kind_lines(number) or [name])
        return images.map_in_threads(
            partial(images.letterbox, side=side), [self.image_sources[number]]
        )[0]

    def picture(self, name: str) -> Image:
        """The item's image as people see it in live play and in reports."""
        return self.image(name, _PICTURE_SIDE)

    def features(self, backbone: str, device: torch.device = CPU) -> Tensor:
        """A fixed vector for each item: its own features, or a frozen backbone's for its image."""
        if self.vectors is not None:
            return torch.from_numpy(self.vectors)
        return frozen_features(backbone, self.image_sources, device)

    @cached_property
    def image_sources(self) -> Sequence[images.Source]:
        found = (item.image for item in self.items if item.image is not None)
        return [one if isinstance(one, Image | Path) else Path(one) for one in found]

    def _inputs(self, spec: InputSpec) -> InputSource:
        if spec.side is None:
            return VectorSource(Dataset.features(self, spec.backbone, spec.device).to(spec.device))
        if not self.image_sources:
            raise SignalryError(
                f"agents.encoder takes pixels, and the items of {self.source} have no images; "
                "leave out recipe and agents.encoder, so that agents see the items' features"
            )
        return ImageSource(self.image_sources, spec.side, spec)

    # The split

    @cached_property
    def split(self) -> Split:
        if self.plan.of_concepts:
            return self._scheme.split
        if self.plan.held_out == 0:
            return Split()
        return self.plan.stored or Split(items=self._items_to_hold_out())

    @cached_property
    def held_out(self) -> frozenset[str]:
        """The items that are never trained on."""
        return self.split.items.intersection(self.names)

    def _items_to_hold_out(self) -> frozenset[str]:
        """Where no concept is: a fifth of each kind, and at least enough items for one board."""
        twins = self._twins
        originals = (name for name in self.names if name not in twins)
        ranks: dict[str, float] = {}
        for group in self._by_kind(hashed_order(originals, self.plan.seed)):
            ranks |= {name: (place + 0.5) / len(group) for place, name in enumerate(group)}
        count = min(max(ceil(len(ranks) / 5), self.plan.size + 1), len(ranks) // 2)
        return with_twins(sorted(ranks, key=ranks.__getitem__)[:count], lambda: twins)

    @cached_property
    def _twins(self) -> dict[str, str]:
        """For each item whose image an earlier one has too, that one's name."""
        first: dict[bytes, str] = {}
        sources = self.image_sources if self.vectors is None else ()
        pairs = zip(self.names, map(images.digest, sources), strict=False)
        return {name: first[key] for name, key in pairs if first.setdefault(key, name) != name}

    # Concepts

    @cached_property
    def _scheme(self) -> Scheme:
        assert self._make_scheme, "a dataset without a scheme has concepts of its own"
        plan = self.plan if self.plan.of_concepts else replace(self.plan, stored=self.split)
        return self._make_scheme(plan, lambda: self._twins)

    @property
    def concepts(self) -> Sequence[Concept]:
        return self._scheme.concepts

    def distances(self) -> Mapping[str, Distances]:
        """For each named measure, a matrix over all concepts. Only held-out ones are read."""
        return self._scheme.distances()

    def fingerprints(self) -> dict[str, str]:
        """Hashes of the concepts and items, so that no experiment resumes with other ones."""
        return {"concepts": digest(self._scheme.identity), "items": digest(self.names)}

    def content_hash(self) -> str:
        """Changes with the items' names, kinds or features."""
        vectors = b"" if self.vectors is None else self.vectors.tobytes()
        return digest([self.names, list(map(self.kind, self.names)), zlib.crc32(vectors)])

    def sampler(
        self, stage: Stage, spec: InputSpec, *, pool: int = 0, hide_held_out: bool = False
    ) -> Sampler:
        """With `pool`, the games of a batch may share that many images of each kind or class.

        With `hide_held_out`, an object that is itself a held-out concept is never a distractor.
        """
        training = stage == "train"
        pooled = bool(pool and training and spec.side)
        indices = self._scheme.sampler(stage, spec.device, hide_held_out=hide_held_out, few=pooled)
        if training and spec.side:
            images.check(self.image_sources)
        if pooled:
            return PooledSampler(
                indices, self.names, self.inputs(spec), self._scheme.trained, pool, spec.device
            )
        blend = training and spec.augment and spec.side is None and self.plan.size > 0
        return ItemSampler(indices, self.names, self.inputs(spec), training, blend)

    # Single trials

    def part(self, *, held_out: bool) -> list[str]:
        return [name for name in self.names if (name in self.held_out) == held_out]

    def check_board(self, size: int, *, held_out: bool) -> None:
        if 0 < (fewest := len(self.part(held_out=held_out))) < size:
            lower = f", or lower board to {fewest}" if fewest > 1 else ""
            raise SignalryError(
                f"{self.source}: {len(self.held_out)} of {len(self.names)} items are held out, and "
                f"a board needs {size} from each side of the split; add items{lower}"
            )

    def board(self, rng: np.random.Generator, size: int, *, held_out: bool) -> list[str]:
        """Different items, all held out or none. Kinds repeat only if there are too few."""
        kinds = self._kinds[held_out]
        chosen = rng.choice(len(kinds), min(size, len(kinds)), replace=False)
        board = [kinds[kind][rng.integers(len(kinds[kind]))] for kind in chosen]
        while len(board) < size:
            group = kinds[rng.integers(len(kinds))]
            if (name := group[rng.integers(len(group))]) not in board:
                board.append(name)
        return board

    def examples(
        self, rng: np.random.Generator, count: int, *, held_out: bool
    ) -> tuple[str, list[str], list[str]]:
        """A concept's name, `count` items that fit it, and `count` that do not."""
        game = FIRST_UNSEEN_TEST if held_out else 0
        concept, targets, others = self._samplers[held_out].draw(
            range(game, game + 1), count, count, stream(CPU, int(rng.integers(2**62)))
        )
        wanted, unwanted = ([self.names[n] for n in row[0].tolist()] for row in (targets, others))
        return self.concepts[int(concept)].name, wanted, unwanted

    @cached_property
    def _samplers(self) -> tuple[IndexSampler, IndexSampler]:
        return self._scheme.sampler("train", CPU), self._scheme.sampler("test", CPU)

    @cached_property
    def _kinds(self) -> list[list[list[str]]]:
        return [self._by_kind(self.part(held_out=side)) for side in (False, True)]

    def _by_kind(self, names: Iterable[str]) -> list[list[str]]:
        groups = defaultdict(list)
        for name in names:
            groups[self.kind(name)].append(name)
        return list(groups.values())


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
