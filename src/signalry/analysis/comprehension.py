"""Has a listener play trials that others have already played."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from signalry.agents.language.roles import EnglishListener, picked
from signalry.core import SignalryError
from signalry.core.random import stream
from signalry.records.trial import Trial


def understood(listener: EnglishListener, trials: Sequence[Trial]) -> list[bool]:
    """For each trial, whether the listener picks exactly its targets from its message."""
    by_size = defaultdict(list)
    for number, trial in enumerate(trials):
        by_size[len(trial.listener_board)].append(number)
    right = [False] * len(trials)
    for numbers in by_size.values():
        boards = [trials[number].listener_board for number in numbers]
        messages = [str(trials[number].message) for number in numbers]
        scores = listener.listen(boards, messages, stream(torch.device("cpu"), "replay"))
        if scores.isnan().any():
            raise SignalryError("the model's scores turned NaN; lower learning.learning_rate")
        many = trials[numbers[0]].game != "ref"
        for number, (picks, _) in zip(numbers, picked(scores, many=many), strict=True):
            right[number] = picks == trials[number].listener_targets
    return right
