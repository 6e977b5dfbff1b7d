"""A run's teacher and student as partners for people."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from signalry.core import SignalryError
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.build import load_run
from signalry.games.boards import Deal, Side
from signalry.games.builtin import ReferenceGame
from signalry.games.player import Player
from signalry.live.host import Host, Opponent, data_url
from signalry.records.live import Deployment, Layout, Round
from signalry.records.trial import Role

MAX_SET_SIZE = 50
_GAMES = 2**48  # far too many to search for the one that a board belongs to
_CACHED_GAMES = 256


class RunHost(Host):
    """Each trial is one of the run's test games, chosen at random."""

    def __init__(self, folder: RunFolder) -> None:
        config = folder.config()
        channel = config.channel
        if not channel.discrete:
            raise SignalryError(
                f"people need symbols, and {folder.path} has channel.kind = {channel.kind!r}"
            )
        if config.set_size > MAX_SET_SIZE:
            raise SignalryError(
                f"{folder.path} has set_size = {config.set_size}, and a page shows {MAX_SET_SIZE}"
            )
        parts = load_run(folder, config)
        if isinstance(parts.game, ReferenceGame):  # a person would simply see a repeated target
            parts = replace(parts, game=replace(parts.game, many_picks=False))
        self._evaluator = parts.evaluator(pooled=False)
        self._game = lru_cache(_CACHED_GAMES)(self._test_game)
        super().__init__(parts.game, (channel.vocabulary, channel.length))
        self.version = folder.served_version()

    def first_round(self) -> Round:
        return Round(number=1, systems={"emergent": Deployment(version=self.version)})

    def deal(self, rng: np.random.Generator, board: Layout | None = None) -> Layout:
        number = int(rng.integers(self._evaluator.available(_GAMES)))
        return Layout(**self._game(number).layouts()[0], number=number)

    def pictures(self, layout: Layout, role: Role) -> list[str]:
        side: Side = getattr(self._game(layout.number), role)
        return list(map(data_url, side.boards.pictures(0)))

    def load(self, opponent: Opponent) -> Player:
        if opponent.version != self.version:
            raise SignalryError(f"the run was trained again, and {opponent.version} is gone")
        return self._evaluator.agent

    def batches(self, layouts: Sequence[Layout]) -> list[Deal]:
        return [self._game(layout.number) for layout in layouts]

    def _test_game(self, number: int) -> Deal:
        return next(self._evaluator.deals(range(number, number + 1)))[0]
