"""A student's losses on a batch of messages in training."""

from typing import NamedTuple

import torch
from torch import Tensor

from signalry.agents.emergent.channel import Messages
from signalry.agents.emergent.students import EmergentStudent
from signalry.core.random import choose, cumulative
from signalry.games.boards import Inputs
from signalry.games.game import Game

_MAX_OWN_WEIGHT = 0.95  # so that the student keeps learning to read every length
# Weight of the entropy bonus on a message's length, in symbols per nat. Without it the teacher
# soon never ends a message, and has no gradient left by the time that short ones would do.
_ENTROPY_BONUS = 0.3


class Listening(NamedTuple):
    """All but the messages are (games,)."""

    messages: Messages
    accuracy: Tensor
    losses: Tensor
    lengths: Tensor  # what the length penalty is applied to


def listen(
    game: Game,
    student: EmergentStudent,
    boards: Inputs,
    targets: Tensor,
    messages: Messages,
    rng: torch.Generator,
) -> Listening:
    scores = student.listen(boards, messages, rng)
    accuracy = game.accuracy(game.picks(scores), targets)
    return Listening(messages, accuracy, game.loss(scores, targets), messages.lengths)


def listen_to_every_length(
    game: Game,
    student: EmergentStudent,
    boards: Inputs,
    targets: Tensor,
    whole: Messages,
    share: float,
    rng: torch.Generator,
) -> Listening:
    """Losses and lengths are exact expectations over where the teacher would end.

    Its distribution over lengths has the weight `share`, and a uniform one the rest. The messages
    and accuracy are those of one sampled length.
    """
    probabilities = whole.length_probabilities()
    entropy = -(probabilities * probabilities.clamp_min(1e-9).log()).sum(1)
    games, count = probabilities.shape
    share = min(share, _MAX_OWN_WEIGHT)
    probabilities = share * probabilities + (1 - share) / count
    lengths = torch.arange(count, device=rng.device)
    truncated = whole.repeated(count).cut(lengths[:, None].expand(-1, games).flatten())
    heard = listen(game, student, boards.repeated(count), targets.repeat(count, 1), truncated, rng)
    drawn = choose(rng, cumulative(probabilities.detach()), 1)[:, 0]
    rows = drawn * games + torch.arange(games, device=rng.device)
    return Listening(
        truncated.rows(rows),
        heard.accuracy[rows],
        (probabilities * heard.losses.view(count, games).T).sum(1),
        (probabilities * lengths).sum(1) - _ENTROPY_BONUS * entropy,
    )
