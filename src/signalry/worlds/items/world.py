"""A stock of items and its concepts as a world, shown as vectors or as pixels."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import cast

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from signalry.core.random import uniform
from signalry.worlds.inputs import images
from signalry.worlds.inputs.blending import blended
from signalry.worlds.inputs.images import Source
from signalry.worlds.inputs.pictures import Pictures
from signalry.worlds.inputs.views import Stills, Views
from signalry.worlds.items.stock import Dealer, Scheme, Stock
from signalry.worlds.world import Examples, Size, Stage, Supply

PICTURE_SIDE = 144
_KEPT_BYTES = 2**28  # of decoded images
_CARD_LINES = 7


class Pixels:
    """Images that are read from disk as games need them, so memory does not grow with them."""

    def __init__(
        self, sources: Sequence[Source], side: int, device: torch.device, *, augment: bool
    ) -> None:
        self.shape = (3, side, side)
        self._sources, self._side, self._device, self._augment = sources, side, device, augment
        square = images.central if augment else images.whole
        self._still = lru_cache(_KEPT_BYTES // (4 * side**2))(lambda n: square(sources[n], side))

    def check(self) -> None:
        images.check(self._sources)

    def stills(self, items: list[int]) -> Pictures:
        return self._pictures(images.each(self._still, items))

    def for_training(self, items: Tensor, rng: torch.Generator) -> Pictures:
        if not self._augment:
            return self.stills(items.tolist())
        throws = zip(items.tolist(), uniform(rng, len(items), images.DICE).tolist(), strict=True)
        return self._pictures(
            images.each(lambda t: images.distorted(self._sources[t[0]], self._side, t[1]), throws)
        )

    def _pictures(self, squares: list[Image.Image]) -> Pictures:
        corners = torch.zeros(len(squares), 2, dtype=torch.long, device=self._device)
        return Pictures(images.stacked(squares, self._device), corners, self._side)


class ItemWorld:
    def __init__(
        self,
        stock: Stock,
        scheme: Scheme,
        shown: Tensor | Pixels,
        device: torch.device,
        *,
        augment: bool,
    ) -> None:
        self._blend = augment and not isinstance(shown, Pixels)
        self.concepts, self.distances = scheme.concepts, scheme.distances
        self.item_distances = stock.distances
        self.shape = shown.shape if isinstance(shown, Pixels) else (shown.shape[1],)
        # What agents were trained on, so that they are never resumed or tested on another split.
        self.fingerprints = {"concepts": _digest(scheme.split), "items": _digest(stock.names)}
        self._stock, self._scheme, self._device = stock, scheme, device
        self._shown = shown if isinstance(shown, Pixels) else shown.to(device)

    def supply(
        self, stage: Stage, *, single_objects: bool, pool: int = 0, hide_held_out: bool = False
    ) -> Supply:
        if stage == "train" and isinstance(self._shown, Pixels):
            self._shown.check()
        dealer = self._scheme.dealer(stage, self._device, hide_held_out=hide_held_out)
        kind = _BlendedGames if self._blend and stage == "train" else _ItemGames
        return kind(dealer, self._stock, self._shown, training=stage == "train")

    def picture(self, item: int) -> Image.Image:
        """For people: the item's image, or else a card of its attributes."""
        if sources := self._stock.images:
            return images.each(lambda one: images.whole(one, PICTURE_SIDE), [sources[item]])[0]
        return _card(self._stock.describe(item) or [self._stock.names[item]])

    def kind(self, item: int) -> str:
        return ", ".join(self._stock.describe(item)) or self._stock.names[item]


class _ItemGames:
    limit = None

    def __init__(
        self, dealer: Dealer, stock: Stock, shown: Tensor | Pixels, *, training: bool
    ) -> None:
        self._dealer, self._stock, self._shown, self._training = dealer, stock, shown, training

    def draw(
        self, games: range, sizes: Sequence[Size], rng: torch.Generator
    ) -> tuple[Tensor, list[Examples]]:
        targets, distractors = (list(counts) for counts in zip(*sizes, strict=True))
        concepts, wanted, others = self._dealer.draw(games, sum(targets), sum(distractors), rng)
        sets = zip(wanted.split(targets, 1), others.split(distractors, 1), strict=True)
        return concepts, [self._examples(*both, rng) for both in sets]

    def item_name(self, item: int) -> str:
        return self._stock.names[item]

    def _examples(self, targets: Tensor, distractors: Tensor, rng: torch.Generator) -> Examples:
        items = torch.cat([targets, distractors], 1).flatten()
        index = torch.arange(len(items), device=items.device).view(len(targets), -1)
        views = self._views(items, rng)
        return Examples(views, items, *index.split([targets.shape[1], distractors.shape[1]], 1))

    def _views(self, items: Tensor, rng: torch.Generator) -> Views:
        shown = self._shown
        if not isinstance(shown, Pixels):
            return shown.index_select(0, items)
        return shown.for_training(items, rng) if self._training else Stills(items, shown.stills)


class _BlendedGames(_ItemGames):
    def draw(
        self, games: range, sizes: Sequence[Size], rng: torch.Generator
    ) -> tuple[Tensor, list[Examples]]:
        concepts, drawn = super().draw(games, sizes, rng)
        plain = [cast(Tensor, one.pictures).unflatten(0, (len(games), -1)) for one in drawn]
        boards = zip(drawn, blended(plain, [size.targets for size in sizes], rng), strict=True)
        return concepts, [replace(one, pictures=board.flatten(0, 1)) for one, board in boards]


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def _card(lines: list[str]) -> Image.Image:
    if len(lines) > _CARD_LINES:
        lines = [*lines[: _CARD_LINES - 1], "..."]
    text = "\n".join(line[:40] for line in lines)
    card = Image.new("RGB", (PICTURE_SIDE, PICTURE_SIDE), "#eef1f4")
    pen = ImageDraw.Draw(card)
    for size in range(28, 10, -1):
        font = ImageFont.load_default(size)
        if max(pen.multiline_textbbox((6, 6), text, font)[2:]) <= PICTURE_SIDE - 6:
            break
    pen.multiline_text((6, PICTURE_SIDE / 2), text, "black", font, anchor="lm")
    return card
