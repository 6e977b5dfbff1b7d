"""Boards of named items, for people and for players from outside a study. This needs no torch."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from signalry.core import SignalryError
from signalry.games.layouts import OneTarget
from signalry.live.host import Dealer, Host, Opponent, Rules, data_url
from signalry.records.live import Layout
from signalry.records.trial import Role
from signalry.worlds.stimuli import Stimuli, choose

if TYPE_CHECKING:
    from signalry.games.boards import Deal
    from signalry.games.game import Game
    from signalry.games.player import Player
    from signalry.worlds.dataset import Dataset

_CACHED_PICTURES = 10_000
_DRAWN_AT_START = 5000
_USUAL_BOARD = 10
_CORNERS = {"triangle": 3, "square": 4, "circle": 96}
_PRACTICE = {
    f"practice: {colour} {shape}": (colour, corners)
    for colour, (shape, corners) in product(("blue", "orange"), _CORNERS.items())
}


class ItemHost(Host):
    def __init__(
        self,
        game: "Game | OneTarget",
        stimuli: Stimuli,
        board: int | None,
        dataset: "Dataset | None" = None,
        deal: Dealer | None = None,
    ) -> None:
        """Models need `dataset`. Without `deal`, a board is a random choice from all stimuli."""
        super().__init__(Rules(game, block_lengths=(3, 4)))
        self.stimuli, self._board, self.dataset = stimuli, board, dataset
        self._held_out = dataset.held_out if dataset else frozenset()
        self._is_plain = deal is None
        self._deal = deal or self.dealer([], 0)
        self._picture = lru_cache(_CACHED_PICTURES)(self._draw)

    def dealer(self, items: Sequence[str], board: int) -> Dealer:
        game = self.rules.scoring
        if not isinstance(game, OneTarget):
            raise SignalryError("live.items and live.board are for game = 'ref'; leave them out")
        names = self._named(items)
        if unseen := self._held_out.intersection(names):
            raise SignalryError(
                f"live.items has {min(unseen)!r:.60}, which this study's systems must never learn "
                "from; leave it out, or start a study with systems = []"
            )
        size = board or self._board or max(2, min(_USUAL_BOARD, len(names)))
        if size > len(names):
            source = "live.items" if items else self.stimuli.source
            raise SignalryError(
                f"a board needs {size} pictures, and {source} has {len(names)}; add some, or lower "
                "board"
            )

        def deal(rng: np.random.Generator) -> Layout:
            chosen = rng.choice(len(names), size, replace=False)
            return self._with_concept(game.deal_on([names[n] for n in chosen], rng))

        return deal

    def warm_up(self, items: Sequence[str], *, everything: bool = False) -> None:
        """Draws now what players would otherwise wait for, and so finds unreadable files."""
        for name in self._named(items)[: None if everything else _DRAWN_AT_START]:
            self._picture(name)

    def deal(self, rng: np.random.Generator, board: Layout | None = None) -> Layout:
        again = board and self.rules.scoring.deal_again(board, rng)
        return self._with_concept(again or self._deal(rng))

    def practice(self, rng: np.random.Generator) -> Layout | None:
        # A lab's few pictures must be new to a player at their first mention.
        return OneTarget().deal_on(list(_PRACTICE), rng) if self._is_plain else None

    def repetition(self, board: Layout, rng: np.random.Generator) -> list[Layout]:
        return list(map(self._with_concept, super().repetition(board, rng)))

    def pictures(self, layout: Layout, role: Role) -> list[str]:
        board = layout.speaker_board if role == "speaker" else layout.listener_board
        return list(map(self._picture, board))

    def load(self, opponent: Opponent) -> "Player":
        return self.guests[opponent.system].player

    def batches(self, layouts: Sequence[Layout]) -> list["Deal"]:
        from signalry.games.boards import Deal

        assert self.dataset
        return [Deal.of(self.dataset, layouts)]

    def _named(self, items: Sequence[str]) -> list[str]:
        if items:
            return choose(self.stimuli, items, "live.items")
        return [name for name in self.stimuli.names if name not in self._held_out]

    def _draw(self, name: str) -> str:
        if name not in _PRACTICE:
            return data_url(self.stimuli.picture(name))
        colour, corners = _PRACTICE[name]
        image = Image.new("RGB", (512, 512), "white")
        ImageDraw.Draw(image).regular_polygon((256, 256, 200), corners, fill=colour)
        return data_url(image.reduce(2))

    def _with_concept(self, layout: Layout) -> Layout:
        if layout.concept:
            return layout
        target = layout.speaker_board[layout.speaker_targets[0]]
        if self.dataset and not self._is_plain:
            target = self.dataset.kind(target)
        return layout.but(concept=target)
