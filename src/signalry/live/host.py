"""What a server needs from a study or a run: boards, their pictures, and opponents."""

import base64
import io
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np
import torch
from PIL.Image import Image

from signalry.games.boards import Deal, as_places
from signalry.games.game import Game
from signalry.games.player import Player, Said, Turn
from signalry.records.live import Layout, Message
from signalry.records.trial import Role


@dataclass(frozen=True)
class Rules:
    scoring: Game
    symbols: tuple[int, int] | None = None  # vocabulary size and maximum message length
    # Whether the person is a learner: they choose a role, and keep a notebook.
    person_learns: bool = False
    block_lengths: tuple[int, ...] = (1,)

    @property
    def game(self) -> str:
        return self.scoring.title

    @property
    def many_picks(self) -> bool:
        return self.scoring.many_picks

    @property
    def shows_answers(self) -> bool:
        """Whether people see the answer after a trial. A model still gets only the outcome."""
        return self.person_learns or self.many_picks


class Opponent(NamedTuple):
    system: str
    version: str


class Picked(NamedTuple):
    picks: list[int]
    log_probability: float | None


class Host:
    """`load`, `speak` and `listen` are called from one thread, and the others from any."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        # Not the experiment's seed, which is published with it.
        self._turn = Turn(rules.scoring, torch.Generator().manual_seed(secrets.randbits(63)))

    def deal(self, rng: np.random.Generator, board: Layout | None = None) -> Layout:
        """A new trial; on the same `board`, if one is given and the game allows it."""
        raise NotImplementedError

    def pictures(self, layout: Layout, role: Role) -> list[str]:
        """That role's board as data URLs, which reveal no item names."""
        raise NotImplementedError

    def load(self, opponent: Opponent) -> Player:
        raise NotImplementedError

    def batches(self, layouts: Sequence[Layout]) -> list[Deal]:
        """The same trials in the form that players take, in order."""
        raise NotImplementedError

    def speak(self, opponent: Opponent, layouts: Sequence[Layout]) -> list[Said]:
        player, deals = self.load(opponent), self.batches(layouts)
        return [said for deal in deals for said in player.speak_batch(*deal.speaker, self._turn)]

    def listen(
        self, opponent: Opponent, layouts: Sequence[Layout], messages: Sequence[Message]
    ) -> list[Picked]:
        player, remaining, moves = self.load(opponent), iter(messages), []
        for deal in self.batches(layouts):
            some = list(islice(remaining, len(deal.listener.targets)))
            places, log_probabilities, _ = player.listen_batch(
                deal.listener.boards, some, self._turn
            )
            moves += list(map(Picked, as_places(places), log_probabilities or repeat(None)))
        return moves


def data_url(image: Image) -> str:
    content = io.BytesIO()
    image.save(content, "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
