"""What a server needs from a study or a run: boards, their pictures, and opponents."""

import base64
import io
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np
import torch
from PIL.Image import Image

from signalry.games.boards import Deal, as_places
from signalry.games.game import Game
from signalry.games.player import History, Player, Said, Turn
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
        """Whether people see the listener's board and its answer after a trial."""
        return self.person_learns or self.many_picks


class Opponent(NamedTuple):
    system: str
    version: str


class Guest(NamedTuple):
    """A player whom people meet beside a study's systems. It never learns."""

    player: Player
    threads: int  # how many moves it may work on at once


class Task(NamedTuple):
    """What a model needs for one move."""

    layout: Layout
    message: Message = ""  # for a listener
    history: History = ()


class Picked(NamedTuple):
    picks: list[int]
    log_probability: float | None
    error: bool = False


class Host:
    """Its own models load, speak and listen on one thread, and each guest on others."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.guests: dict[str, Guest] = {}

    def deal(self, rng: np.random.Generator, board: Layout | None = None) -> Layout:
        """A new trial; on the same `board`, if one is given and the game allows it."""
        raise NotImplementedError

    def repetition(self, board: Layout, rng: np.random.Generator) -> list[Layout]:
        """A trial for each picture of this board, in a new order."""
        return self.rules.scoring.repeated(board, 1, rng)

    def pictures(self, layout: Layout, role: Role) -> list[str]:
        """That role's board as data URLs, which reveal no item names."""
        raise NotImplementedError

    def load(self, opponent: Opponent) -> Player:
        raise NotImplementedError

    def batches(self, layouts: Sequence[Layout]) -> list[Deal]:
        """The same trials in the form that players take, in order."""
        raise NotImplementedError

    def speak(self, opponent: Opponent, tasks: Sequence[Task]) -> list[Said]:
        player, moves = self.load(opponent), []
        for deal, turn, _ in self._turns(tasks):
            moves += player.speak_batch(*deal.speaker, turn)
        return moves

    def listen(self, opponent: Opponent, tasks: Sequence[Task]) -> list[Picked]:
        player, moves = self.load(opponent), []
        for deal, turn, some in self._turns(tasks):
            picks = player.listen_batch(deal.listener.boards, [task.message for task in some], turn)
            chances = picks.log_probabilities or repeat(None)
            errors = (row in picks.errors for row in range(len(some)))
            moves += list(map(Picked, as_places(picks.places), chances, errors))
        return moves

    def _turns(self, tasks: Sequence[Task]) -> Iterator[tuple[Deal, Turn, list[Task]]]:
        remaining = iter(tasks)
        for deal in self.batches([task.layout for task in tasks]):
            some = list(islice(remaining, len(deal.listener.targets)))
            # Not the experiment's seed, which is published with it.
            rng = torch.Generator().manual_seed(secrets.randbits(63))
            yield deal, Turn(self.rules.scoring, rng, [task.history for task in some]), some


def data_url(image: Image) -> str:
    content = io.BytesIO()
    image.save(content, "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
