"""What a system may learn from its trials, and how that is drawn into batches.

An example holds the system's own action, and whether the trial succeeded.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import ceil

import numpy as np

from signalry.core.random import numpy_stream
from signalry.records.accuracy import ANSWERED
from signalry.records.trial import Trial, message_text

# Of each role. A corpus may have one board for all its trials, which would fill the memory.
_MOST_ON_A_BOARD = 10


@dataclass(frozen=True)
class Example:
    board: tuple[str, ...]
    places: tuple[int, ...]  # a listener's own picks, or the targets that a speaker was given
    utterance: str
    # For a failure, the log-probability of the action when it was taken; None for a success.
    failed_at: float | None = None


@dataclass
class Examples:
    listening: list[Example] = field(default_factory=list)
    speaking: list[Example] = field(default_factory=list)


Batches = tuple[Iterator[Examples], int]  # endless batches, and how many make an epoch


def examples_from(trials: Iterable[Trial], *, sharing: bool) -> Examples:
    """Trials between partners train both roles. With `sharing`, so do a system's own successes."""
    found = Examples()
    for trial in trials:
        if trial.outcome not in ANSWERED or not trial.message:
            continue
        text, success = message_text(trial.message).lower(), trial.outcome == "success"
        if trial.role == "speaker":
            board, places = trial.speaker_board, trial.speaker_targets
            logged = trial.message_log_probability
        else:
            board, places, logged = trial.listener_board, trial.picks, trial.pick_log_probability
        if not success and (trial.role is None or logged is None):
            continue  # somebody else's mistake
        example = Example(tuple(board), tuple(places), text, None if success else logged)
        both = trial.role is None or (sharing and success)
        if both or trial.role == "listener":
            found.listening.append(example)
        if both or trial.role == "speaker":
            found.speaking.append(example)
    return found


def batches_by_role(examples: Examples, size: int, seed: int) -> Batches:
    """Each batch has `size` examples of each role, and each example its own shuffle."""
    roles = examples.listening, examples.speaking
    cycles = [_cycle(role, numpy_stream(seed, number)) for number, role in enumerate(roles)]

    def batches() -> Iterator[Examples]:
        while True:
            yield Examples(*(list(islice(role, size)) for role in cycles))

    return batches(), ceil(max(map(len, roles)) / size)


def batches_by_board(examples: Examples, size: int, seed: int) -> Batches:
    """Each batch takes whole boards until it has twice `size` examples, of whichever roles."""
    most = _MOST_ON_A_BOARD
    boards = [
        Examples(own.listening[start : start + most], own.speaking[start : start + most])
        for own in _grouped(examples, lambda example: tuple(sorted(example.board)))
        for start in range(0, max(len(own.listening), len(own.speaking)), most)
    ]
    rng = numpy_stream(seed, "by board")

    def batches() -> Iterator[Examples]:
        batch = Examples()
        while True:
            for index in rng.permutation(len(boards)).tolist():
                own = boards[index]
                order = rng.permutation(len((own.listening + own.speaking)[0].board)).tolist()
                batch.listening += [_shuffled(_sorted(one), order) for one in own.listening]
                batch.speaking += [_shuffled(_sorted(one), order) for one in own.speaking]
                if _count(batch) >= 2 * size:
                    yield batch
                    batch = Examples()

    return batches(), min(len(boards), ceil(_count(examples) / (2 * size)))


def parts_by_role(batch: Examples, boards: int) -> Iterator[Examples]:
    for own in _by_size(batch):
        for start in range(0, len(own.listening), boards):
            yield Examples(listening=own.listening[start : start + boards])
        for start in range(0, len(own.speaking), boards):
            yield Examples(speaking=own.speaking[start : start + boards])


def parts_by_board(batch: Examples, boards: int) -> Iterator[Examples]:
    """A part has both roles' examples on its boards, so that a model can share their work."""
    for own in _by_size(batch):
        groups = _grouped(own, lambda example: example.board)
        for start in range(0, len(groups), boards):
            some = groups[start : start + boards]
            yield Examples(
                [one for group in some for one in group.listening],
                [one for group in some for one in group.speaking],
            )


def _by_size(batch: Examples) -> list[Examples]:
    """The boards of one call to a model are equally large, and recorded people's may not be."""
    return _grouped(batch, lambda example: len(example.board))


def _cycle(examples: list[Example], rng: np.random.Generator) -> Iterator[Example]:
    """Cycles through the examples, in a new order each pass, shuffling each board every time."""
    while True:
        for index in rng.permutation(len(examples)).tolist():
            yield _shuffled(examples[index], rng.permutation(len(examples[index].board)).tolist())


def _shuffled(example: Example, order: Sequence[int]) -> Example:
    board = tuple(example.board[place] for place in order)
    return replace(example, board=board, places=tuple(map(order.index, example.places)))


def _sorted(example: Example) -> Example:
    return _shuffled(example, sorted(range(len(example.board)), key=example.board.__getitem__))


def _grouped(examples: Examples, key: Callable[[Example], Hashable]) -> list[Examples]:
    groups: dict[Hashable, Examples] = defaultdict(Examples)
    for example in examples.listening:
        groups[key(example)].listening.append(example)
    for example in examples.speaking:
        groups[key(example)].speaking.append(example)
    return list(groups.values())


def _count(examples: Examples) -> int:
    return len(examples.listening) + len(examples.speaking)
