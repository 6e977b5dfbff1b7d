"""A study's systems as opponents for people."""

import secrets
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import torch

from signalry.agents.emergent.settings import SYSTEMS
from signalry.agents.language.joint import Agent
from signalry.agents.language.roles import as_sets, picked
from signalry.experiments.folder import StudyFolder
from signalry.experiments.studies.build import Cast
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.studies.versions import load_agent
from signalry.live.host import Opponent, Picked, Rules, Said, close_up, data_url
from signalry.records.live import Layout, Message
from signalry.records.trial import Role


class StudyHost:
    def __init__(self, folder: StudyFolder, config: StudyConfig, cast: Cast) -> None:
        self.rules = Rules(config.game, many_picks=config.many_picks, stint_lengths=(3, 4))
        self._folder, self._config, self._cast = folder, config, cast
        # Trials that were dealt before a new round still need the models of the last.
        self._agent = lru_cache(2 * (len(SYSTEMS) + 1))(self._read_agent)
        self._picture = cache(lambda name: data_url(close_up(cast.catalogue.image(name))))
        # Not the study's seed, which is published with it.
        self._rng = torch.Generator().manual_seed(secrets.randbits(63))

    def warm_up(self) -> None:
        """Does now what the first players would otherwise wait for."""
        # The first word that is in no cache loads a tangram study's text encoder.
        self._cast.family.fresh(self._config.seed, ["qzxv"])
        for name in set(self._cast.catalogue.names) - self._cast.catalogue.held_out:
            self._picture(name)

    def deal(self, rng: np.random.Generator, board: Layout | None = None) -> Layout:
        if self.rules.many_picks:  # a board belongs to its concept, so it cannot come twice
            return Layout.model_validate(self._cast.deal(1, rng)[0], from_attributes=True)
        orders = board or self._cast.deal(1, rng)[0]
        # Earlier targets can come again, or a listener could rule them out.
        target = orders.speaker_board[rng.integers(len(orders.speaker_board))]
        return Layout(
            speaker_board=orders.speaker_board,
            speaker_targets=[orders.speaker_board.index(target)],
            listener_board=orders.listener_board,
            listener_targets=[orders.listener_board.index(target)],
            concept=self._cast.catalogue.meaning(target),
        )

    def pictures(self, layout: Layout, role: Role) -> list[str]:
        board = layout.speaker_board if role == "speaker" else layout.listener_board
        return [self._picture(name) for name in board]

    def load(self, opponent: Opponent) -> None:
        self._agent(opponent)

    def speak(self, opponent: Opponent, layouts: Sequence[Layout]) -> list[Said]:
        boards = [layout.speaker_board for layout in layouts]
        targets = as_sets([layout.speaker_targets for layout in layouts], len(boards[0]))
        return [Said(*said) for said in self._agent(opponent).speak(boards, targets, self._rng)]

    def listen(
        self, opponent: Opponent, layouts: Sequence[Layout], messages: Sequence[Message]
    ) -> list[Picked]:
        boards = [layout.listener_board for layout in layouts]
        scores = self._agent(opponent).listen(boards, list(map(str, messages)), self._rng)
        return [Picked(*move) for move in picked(scores, many=self.rules.many_picks)]

    def _read_agent(self, opponent: Opponent) -> Agent:
        path = self._folder.model(opponent.version)
        return load_agent(path, self._cast.family, self._config, opponent.system)
