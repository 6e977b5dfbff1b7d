"""Boards of named items, for people and for players from outside a study."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import filter as matching
from functools import lru_cache
from itertools import chain, product
from pathlib import PurePosixPath

import numpy as np
from PIL import Image, ImageDraw

from signalry.core import SignalryError
from signalry.games.boards import Deal
from signalry.games.dealing import Dealer
from signalry.games.game import Game
from signalry.games.player import Player
from signalry.games.reference import ReferenceGame
from signalry.games.settings import USUAL_BOARD
from signalry.live.host import Host, Opponent, Rules, SingleDealer, data_url
from signalry.records.live import Layout
from signalry.records.trial import Role
from signalry.worlds.boards import DifferentKinds
from signalry.worlds.dataset import Dataset

_CACHED_PICTURES = 10_000
_DRAWN_AT_START = 5000
_CORNERS = {"triangle": 3, "square": 4, "circle": 96}
_PRACTICE = {
    f"practice: {colour} {shape}": (colour, corners)
    for colour, (shape, corners) in product(("blue", "orange"), _CORNERS.items())
}


class ItemHost(Host):
    def __init__(
        self, game: Game, dataset: Dataset, board: int | None, dealer: Dealer | None = None
    ) -> None:
        """`dealer` stands in for the game's own."""
        super().__init__(Rules(game, block_lengths=(3, 4)))
        self.dataset, self._board = dataset, board
        self._picture = lru_cache(_CACHED_PICTURES)(self._draw)
        if dataset.plan.people_alone:
            dealer = self._any_of([], 0)
        self._deal = dealer or game.dealer(dataset, held_out=False)

    def dealer(self, items: Sequence[str], board: int) -> SingleDealer:
        deal = self._any_of(items, board)
        return lambda rng: self._with_concept(deal(rng))

    def _any_of(self, items: Sequence[str], board: int) -> Dealer:
        """Each board is a random choice of pictures, whatever their kinds."""
        if not isinstance(self.rules.scoring, ReferenceGame):
            raise SignalryError("live.items and live.board are for game = 'ref'; leave them out")
        dataset, names = self.dataset, self._named(items)
        if unseen := dataset.held_out.intersection(names):
            raise SignalryError(
                f"live.items has {min(unseen)!r:.60}, which this study's systems must never learn "
                "from; leave it out, or start a study with systems = []"
            )
        size = board or self._board or max(2, min(USUAL_BOARD, len(names)))
        if size > len(names):
            source = "live.items" if items else dataset.source
            raise SignalryError(
                f"a board needs {size} pictures, and {source} has {len(names)}; add some, or lower "
                "board"
            )
        each_alone = DifferentKinds([[dataset.numbers[name]] for name in names])
        return ReferenceGame(size - 1).dealer_from(dataset, each_alone)

    def warm_up(self, items: Sequence[str], *, everything: bool = False) -> None:
        """Draws now what players would otherwise wait for, and so finds unreadable files."""
        for name in self._named(items)[: None if everything else _DRAWN_AT_START]:
            self._picture(name)

    def deal(self, rng: np.random.Generator, board: Layout | None = None) -> Layout:
        again = board and self.rules.scoring.deal_again(board, rng)
        return self._with_concept(again or self._deal(rng))

    def practice(self, rng: np.random.Generator) -> Layout | None:
        # A lab's few pictures must be new to a player at their first mention.
        if not self.dataset.plan.people_alone:
            return None
        return Game.lay_out(rng, list(_PRACTICE), [rng.choice(list(_PRACTICE))])

    def repetition(self, board: Layout, rng: np.random.Generator) -> list[Layout]:
        return list(map(self._with_concept, super().repetition(board, rng)))

    def pictures(self, layout: Layout, role: Role) -> list[str]:
        board = layout.speaker_board if role == "speaker" else layout.listener_board
        return list(map(self._picture, board))

    def load(self, opponent: Opponent) -> Player:
        return self.guests[opponent.system].player

    def batches(self, layouts: Sequence[Layout]) -> list[Deal]:
        return [Deal.of(self.dataset, layouts)]

    def _named(self, items: Sequence[str]) -> list[str]:
        return _choose(self.dataset, items) if items else self.dataset.part(held_out=False)

    def _draw(self, name: str) -> str:
        if name not in _PRACTICE:
            return data_url(self.dataset.picture(name))
        colour, corners = _PRACTICE[name]
        image = Image.new("RGB", (512, 512), "white")
        ImageDraw.Draw(image).regular_polygon((256, 256, 200), corners, fill=colour)
        return data_url(image.reduce(2))

    def _with_concept(self, layout: Layout) -> Layout:
        if layout.concept:
            return layout
        target = layout.speaker_board[layout.speaker_targets[0]]
        if not self.dataset.plan.people_alone:
            target = self.dataset.kind(target)
        return layout.but(concept=target)


def _spelling(name: str) -> str:
    return " ".join(name.casefold().replace("\\", "/").split())


def _choose(dataset: Dataset, wanted: Sequence[str]) -> list[str]:
    """The items with these names or patterns. Letter case and a file's suffix do not matter."""
    spellings = defaultdict(list)
    for name in dataset.names:
        key = _spelling(name)
        for spelling in {key, key.removesuffix(PurePosixPath(key).suffix)}:
            spellings[spelling].append(name)

    def find(written: str) -> list[str]:
        with suppress(SignalryError):
            return [dataset.resolve(written)]
        key = _spelling(written)
        if keys := [key] if key in spellings else matching(spellings, key):
            return [name for one in keys for name in spellings[one]]
        raise SignalryError(
            f"live.items: {dataset.source} has no item {written!r:.60}; its names are like "
            f"{dataset.names[0]!r}, and * stands for any text"
        )

    return sorted(set(chain.from_iterable(map(find, wanted))))
