"""The figures of repeated games, for each repetition."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import fsum, sqrt
from typing import Any

import numpy as np
import scipy
from rapidfuzz.distance import LCSseq

from signalry.metrics.intervals import (
    Groups,
    Interval,
    grouped,
    jackknife_interval,
    mean_interval,
    share_interval,
)
from signalry.metrics.labels import Floats, Labels, UndefinedError, label, noting
from signalry.records.accuracy import ANSWERED, Accuracy, Tally
from signalry.records.conventions import RepetitionFigures
from signalry.records.trial import Trial, message_text

Words = Sequence[str]
Estimate = tuple[float, Callable[[], Interval]]  # a mean, and how to get its interval


@dataclass
class Mention:
    """One naming of a target, with a choice for each matcher who heard it."""

    pair: str
    target: tuple[str, ...]
    repetition: int
    words: list[str]
    choices: list[Trial]
    previous: Sequence[str] = ()  # the pair's last utterance for this target


def by_repetition(trials: Sequence[Trial]) -> list[RepetitionFigures]:
    """A row for each repetition that occurs. Excluded trials, and any without one, are left out."""
    return figures_of(mentions(trials))


def mentions(trials: Iterable[Trial]) -> list[Mention]:
    """Of trials in the order played. A history holds whoever describes, and whatever the board."""
    found: dict[Hashable, Mention] = {}
    for number, trial in enumerate(trials):
        if trial.repetition is None or trial.purpose == "excluded":
            continue
        pair = trial.pair or " and ".join(sorted((trial.speaker, trial.listener)))
        if (key := (pair, trial.id or number)) not in found:
            target = tuple(sorted(trial.speaker_board[place] for place in trial.speaker_targets))
            found[key] = Mention(pair, target, trial.repetition, _words(trial), [])
        found[key].choices.append(trial)
    last: dict[Hashable, list[str]] = {}
    for one in found.values():
        if one.words:
            one.previous = last.get((one.pair, one.target), ())
            last[one.pair, one.target] = one.words
    return list(found.values())


def figures_of(some: Iterable[Mention]) -> list[RepetitionFigures]:
    """`some` may be any choice from what `mentions` gave, such as one condition's."""
    repetitions = defaultdict(list)
    # Sorted, so that the order in which pairs played does not move even the last digit.
    for one in sorted(some, key=lambda one: one.pair):
        repetitions[one.repetition].append(one)
    return [_figures(repetition, own) for repetition, own in sorted(repetitions.items())]


def _words(trial: Trial) -> list[str]:
    is_vector = any(isinstance(part, list | float) for part in trial.message[:1])
    return [] if is_vector else list(map(_bare, message_text(trial.message).split()))


def _over_pairs(sums: Groups, interval: Callable[[Groups], Interval], if_none: str) -> Estimate:
    if not sums:
        raise UndefinedError(if_none)
    return fsum(total for total, _ in sums) / sum(n for _, n in sums), lambda: interval(sums)


def _figures(repetition: int, own: list[Mention]) -> RepetitionFigures:
    choices = [(one.pair, trial) for one in own for trial in one.choices]
    scores = Accuracy.of(
        Tally(pair, t.outcome, 1, t.accuracy) for pair, t in choices if t.outcome in ANSWERED
    ).score
    spoken = [one for one in own if one.words]
    lengths = grouped((one.pair, len(one.words)) for one in spoken)
    again, first = [o for o in spoken if o.previous], "no pair had described its target before"
    novel = grouped((one.pair, novelty(one.previous, one.words)) for one in again)
    alike = grouped((one.pair, likeness(one.previous, one.words)) for one in again)
    said = [o.words for o in spoken], [o.target for o in spoken], [o.pair for o in spoken]
    measures: dict[str, Callable[[], Estimate]] = {
        "accuracy": lambda: _over_pairs(scores.groups, share_interval, "no trial was answered"),
        "words": lambda: _over_pairs(lengths, mean_interval, "no word was said"),
        "novelty": lambda: _over_pairs(novel, mean_interval, first),
        "likeness_within": lambda: _over_pairs(alike, share_interval, first),
        "likeness_between": lambda: likeness_between(*said),
    }
    values: dict[str, Any] = dict.fromkeys(measures)
    undefined: dict[str, str] = {}
    intervals = {}
    for name, measure in measures.items():
        with noting(undefined, name):
            values[name], interval = measure()
            with noting(undefined, f"intervals.{name}"):
                intervals[name] = interval()
    outcomes = Counter(trial.outcome for _, trial in choices)
    return RepetitionFigures(
        repetition=repetition,
        trials=len(own),
        pairs=len({one.pair for one in own}),
        answered=scores.trials,
        timed_out=outcomes["timeout"],
        errors=outcomes["error"],
        intervals=intervals,
        undefined=undefined,
        **values,
    )


def novelty(previous: Words, current: Words) -> float:
    """Words inserted or substituted, over the previous length. Deletions are free.

    >>> novelty(["a", "big", "dog", "sitting"], ["big", "cat"])
    0.25
    """
    return (len(current) - LCSseq.similarity(previous, current)) / len(previous)


def likeness(first: Words, second: Words) -> float:
    """The cosine between two sets of words: 0 if none is shared, and 1 if all are.

    >>> likeness(["a", "big", "dog", "sitting"], ["dog"])
    0.5
    """
    one, other = set(first), set(second)
    return len(one & other) / sqrt(len(one) * len(other))


def likeness_between(
    utterances: Sequence[Words], targets: Sequence[Hashable], pairs: Sequence[Hashable]
) -> Estimate:
    """The mean `likeness` of every two utterances that different pairs made for one target.

    The sum of all products of unit vectors is the square of their sum, so no two utterances are
    ever compared, and the cost grows only with the number of words.

    >>> likeness_between([["dog"], ["dog"], ["cat"]], targets="AAA", pairs=[1, 2, 2])[0]
    0.5
    """
    if len(set(zip(targets, pairs, strict=True))) == len(set(targets)):
        raise UndefinedError("no two pairs described the same target")
    pair, target = label(pairs)[0], label(targets)[0]

    def shared(values: Floats, rows: Labels, owners: Labels) -> Any:
        """For each pair, the products of its values with other pairs' in the same row."""
        sums = scipy.sparse.csr_array((values, (rows, owners)))
        return sums.T @ sums.sum(1) - sums.power(2).sum(0)

    sets = [sorted(set(words)) for words in utterances]
    sizes = np.array(list(map(len, sets)))
    word = label((t, w) for t, own in zip(target.tolist(), sets, strict=True) for w in own)[0]
    counts = shared(np.ones(len(pair)), target, pair)
    sums = shared(np.repeat(sizes**-0.5, sizes), word, np.repeat(pair, sizes))
    sums, counts = sums[counts > 0], counts[counts > 0]
    # Rounding removes what the subtraction leaves of a likeness of exactly 0 or 1.
    mean = round(float(sums.sum() / counts.sum()), 10) + 0.0

    def interval() -> Interval:
        """Leaves out each pair in turn. Every couple of utterances is in two pairs' sums."""
        if not (left := counts.sum() - 2 * counts).all():
            raise UndefinedError("an interval needs 3 pairs that share targets with each other")
        return jackknife_interval(mean, (sums.sum() - 2 * sums) / left, is_share=True)

    return mean, interval


@lru_cache(2**16)
def _bare(word: str) -> str:
    """Without case, or the punctuation at either end.

    >>> list(map(_bare, ["(left-hand)", "DOG's", "?"]))
    ['left-hand', "dog's", '?']
    """
    word = unicodedata.normalize("NFC", word.casefold()).replace("\u2019", "'")
    marks = "".join(mark for mark in set(word) if unicodedata.category(mark).startswith("P"))
    return word.strip(marks) or word
