"""Chooses the listener's weight in joint inference, on trials that were not trained on."""

from collections.abc import Sequence
from statistics import mode

import torch
from torch import Tensor

from signalry.agents.joint import joint
from signalry.agents.language.agent import LanguageAgent
from signalry.games.boards import as_sets
from signalry.records.trial import Trial, message_text

_LAMBDAS = [tenth / 10 for tenth in range(11)]
_SCALES = torch.logspace(-1, 1, 21)
_RIVALS = 9


def choose_lambdas(agent: LanguageAgent, trials: Sequence[Trial]) -> tuple[float, float]:
    """Returns the lambdas for listening and for speaking. It needs no partner.

    Listening must find each trial's targets among its candidates. Speaking must find the
    description that succeeded among those of the next few trials.
    """
    size = mode(len(trial.listener_board) for trial in trials)  # people's boards may differ
    trials = [trial for trial in trials if len(trial.listener_board) == size]
    boards = [trial.listener_board for trial in trials]
    texts = [message_text(trial.message).lower() for trial in trials]
    targets = as_sets([trial.listener_targets for trial in trials], size)
    options = [[texts[(n + k) % len(texts)] for k in range(1 + _RIVALS)] for n in range(len(texts))]
    sets, own, other = agent.listening_scores(boards, texts)
    # Targets that the search does not reach are missed whatever lambda is.
    reached, right = (sets == targets[:, None]).all(2).nonzero().T
    first = torch.zeros(len(trials), dtype=torch.long)
    return (
        best_lambda(own[reached], other[reached], right) if len(reached) else 1.0,
        best_lambda(*agent.speaking_scores(boards, targets, options), first),
    )


def best_lambda(listener: Tensor, speaker: Tensor, right: Tensor) -> float:
    """Maximises the right answers' likelihood, which is steadier than accuracy on few trials.

    Each lambda gets its best temperature, because only the order of scores decides an action.
    """

    def likelihood(weight: float) -> float:
        scores = (_SCALES[:, None, None] * joint(listener, speaker, weight)).log_softmax(2)
        return scores[:, torch.arange(len(right)), right].sum(1).max().item()

    return max(_LAMBDAS, key=likelihood)
