"""A student's losses on a batch of messages in training."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from signalry.agents.emergent.channel import Messages, mean_of_others
from signalry.agents.emergent.roles import EmergentStudent
from signalry.core.random import choose, cumulative
from signalry.games.boards import Inputs
from signalry.games.game import Game
from signalry.learning.settings import TrainingSettings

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


Listen = Callable[[Game, EmergentStudent, Inputs, Tensor, Messages, torch.Generator], Listening]


def way_of_listening(settings: TrainingSettings) -> Listen:
    if settings.student_loss == "reinforce":
        return partial(listen_and_guess, bonus=settings.student_entropy_bonus)
    return listen_impatiently if settings.student_loss == "impatient" else listen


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


def listen_impatiently(
    game: Game,
    student: EmergentStudent,
    boards: Inputs,
    targets: Tensor,
    messages: Messages,
    rng: torch.Generator,
) -> Listening:
    """The loss is the mean of those after each symbol and the end mark (Rita et al. 2020)."""
    scores, games = student.listen_after_each(boards, messages, rng), len(targets)
    count = len(scores) // games
    losses = game.loss(scores, targets.repeat(count, 1)).view(count, games)
    last = messages.lengths.clamp_max(count - 1)
    sent = torch.arange(count, device=last.device)[:, None] <= last
    final = scores.detach()[last * games + torch.arange(games, device=last.device)]
    accuracy = game.accuracy(game.picks(final), targets)
    return Listening(messages, accuracy, (losses * sent).sum(0) / (last + 1), messages.lengths)


def listen_and_guess(
    game: Game,
    student: EmergentStudent,
    boards: Inputs,
    targets: Tensor,
    messages: Messages,
    rng: torch.Generator,
    *,
    bonus: float,
) -> Listening:
    """The student samples one pick. A miss is a loss of 1, whose gradient is REINFORCE's."""
    log_p = student.listen(boards, messages, rng).float().log_softmax(1)
    chances = log_p.exp()
    picked = choose(rng, _table(chances), 1)
    accuracy = game.accuracy(torch.zeros_like(targets).scatter_(1, picked, True), targets)
    advantage = accuracy - mean_of_others(accuracy)
    surrogate = bonus * (chances * log_p).sum(1) - advantage * log_p.gather(1, picked)[:, 0]
    losses = 1 - accuracy + (surrogate - surrogate.detach())
    return Listening(messages, accuracy, losses, messages.lengths)


def listen_to_every_length(
    game: Game,
    student: EmergentStudent,
    boards: Inputs,
    targets: Tensor,
    whole: Messages,
    share: float,
    rng: torch.Generator,
    listen: Listen = listen,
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
    drawn = choose(rng, _table(probabilities), 1)[:, 0]
    rows = drawn * games + torch.arange(games, device=rng.device)
    return Listening(
        truncated.rows(rows),
        heard.accuracy[rows],
        (probabilities * heard.losses.view(count, games).T).sum(1),
        (probabilities * lengths).sum(1) - _ENTROPY_BONUS * entropy,
    )


def _table(probabilities: Tensor) -> Tensor:
    """NaN would be drawn as an index out of range. It stays in the loss, which reports it."""
    return cumulative(probabilities.detach().nan_to_num(1.0))
