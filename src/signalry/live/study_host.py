"""A study's systems as partners for people."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from statistics import mode

import numpy as np

from signalry.agents.emergent.settings import SYSTEMS
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.build import StudyParts
from signalry.experiments.studies.versions import load_agent
from signalry.games.boards import Deal
from signalry.games.game import Game
from signalry.games.player import Player
from signalry.live.host import Host, Opponent, Rules, data_url
from signalry.records.live import Layout
from signalry.records.trial import Role
from signalry.store import TrialStore

_CACHED_PICTURES = 5000


class StudyHost(Host):
    def __init__(self, folder: StudyFolder, parts: StudyParts) -> None:
        super().__init__(Rules(parts.game, block_lengths=(3, 4)))
        self._parts = parts
        if parts.config.recorded:
            self._deal = _recorded_dealer(folder, parts.game)
        else:
            self._deal = parts.game.dealer(parts.dataset, held_out=False)
        # Trials that were dealt before a new round still need the models of the last.
        self._agent = lru_cache(2 * (len(SYSTEMS) + 1))(partial(load_agent, folder, parts))
        self._picture = lru_cache(_CACHED_PICTURES)(lambda n: data_url(parts.dataset.picture(n)))

    def warm_up(self) -> None:
        """Does now what the first players would otherwise wait for."""
        # The first word that is in no cache loads a tangram study's text encoder.
        self._parts.family.fresh(self._parts.config.seed, ["qzxv"])
        for name in self._parts.dataset.part(held_out=False)[:_CACHED_PICTURES]:
            self._picture(name)

    def deal(self, rng: np.random.Generator, board: Layout | None = None) -> Layout:
        again = board and self._parts.game.deal_again(board, rng)
        return self._with_concept(again or self._deal(rng))

    def repetition(self, board: Layout, rng: np.random.Generator) -> list[Layout]:
        return list(map(self._with_concept, super().repetition(board, rng)))

    def pictures(self, layout: Layout, role: Role) -> list[str]:
        board = layout.speaker_board if role == "speaker" else layout.listener_board
        return list(map(self._picture, board))

    def load(self, opponent: Opponent) -> Player:
        guest = self.guests.get(opponent.system)
        return guest.player if guest else self._agent(*opponent)

    def batches(self, layouts: Sequence[Layout]) -> list[Deal]:
        return [Deal.of(self._parts.dataset, layouts)]

    def _with_concept(self, layout: Layout) -> Layout:
        target = layout.speaker_board[layout.speaker_targets[0]]
        return layout.but(concept=layout.concept or self._parts.dataset.kind(target))


def _recorded_dealer(folder: StudyFolder, game: Game) -> Callable[[np.random.Generator], Layout]:
    """Deals the boards that the systems learned on, since they may know no other items.

    Only those of the commonest size are dealt, so that every repeated game is equally long.
    """
    with TrialStore(folder.database) as store:
        heard = store.trials(role="listener", purpose="play")
    size = mode(len(trial.listener_board) for trial in heard)
    boards = sorted(
        {tuple(sorted(t.listener_board)) for t in heard if len(t.listener_board) == size}
    )

    def deal(rng: np.random.Generator) -> Layout:
        board = boards[rng.integers(len(boards))]
        return game.lay_out(rng, board, [board[rng.integers(size)]])

    return deal
