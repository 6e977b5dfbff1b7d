"""Has a listener play trials that others have already played."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from signalry.agents.language.roles import EnglishListener
from signalry.records.trial import Trial
from signalry.worlds.sampling import stream


def understood(listener: EnglishListener, trials: Sequence[Trial]) -> list[bool]:
    """For each trial, whether the listener picks its target from its message."""
    by_size = defaultdict(list)
    for number, trial in enumerate(trials):
        by_size[len(trial.listener_board)].append(number)
    right = [False] * len(trials)
    for numbers in by_size.values():
        boards = [trials[number].listener_board for number in numbers]
        messages = [str(trials[number].message) for number in numbers]
        scores = listener.listen(boards, messages, stream(torch.device("cpu"), "replay"))
        for number, pick in zip(numbers, scores.argmax(1).tolist(), strict=True):
            right[number] = pick in trials[number].listener_targets
    return right
