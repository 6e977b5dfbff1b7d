"""How a student fares with a batch of messages in training."""

from typing import NamedTuple

import torch
from torch import Tensor

from signalry.agents.emergent.channel import Messages
from signalry.agents.emergent.students import Student
from signalry.core.random import choose, cumulative
from signalry.games.boards import Side
from signalry.games.game import Game

_MOST_TRUST = 0.95  # so that the student keeps learning to read every length
# Symbols refunded for each nat of doubt about where to end. Without it the teacher is soon sure
# never to end, and has no gradient left by the time that short messages would do.
_DOUBT = 0.3


class Hearing(NamedTuple):
    """All but the messages are (games,)."""

    messages: Messages
    accuracy: Tensor
    losses: Tensor
    lengths: Tensor  # what a length cost is charged on


def hear(
    game: Game, student: Student, side: Side, messages: Messages, rng: torch.Generator
) -> Hearing:
    scores = student.listen(side.boards, messages, rng)
    accuracy = game.accuracy(game.picks(scores), side.targets)
    return Hearing(messages, accuracy, game.loss(scores, side.targets), messages.lengths)


def hear_every_length(
    game: Game, student: Student, side: Side, whole: Messages, trust: float, rng: torch.Generator
) -> Hearing:
    """Losses and lengths are exact expectations over where the teacher would end.

    Its choice of length has a weight of `trust`, and an even choice has the rest. The messages
    and accuracy are those of one draw.
    """
    chances = whole.length_chances()
    doubt = -(chances * chances.clamp_min(1e-9).log()).sum(1)
    games, count = chances.shape
    trust = min(trust, _MOST_TRUST)
    chances = trust * chances + (1 - trust) / count
    lengths = torch.arange(count, device=rng.device)
    every = Side(side.boards.repeated(count), side.targets.repeat(count, 1), side.items)
    cuts = whole.repeated(count).cut(lengths[:, None].expand(-1, games).flatten())
    heard = hear(game, student, every, cuts, rng)
    drawn = choose(rng, cumulative(chances.detach()), 1)[:, 0]
    rows = drawn * games + torch.arange(games, device=rng.device)
    return Hearing(
        cuts.rows(rows),
        heard.accuracy[rows],
        (chances * heard.losses.view(count, games).T).sum(1),
        (chances * lengths).sum(1) - _DOUBT * doubt,
    )
