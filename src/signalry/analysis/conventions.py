"""The figures of repeated games, for each repetition."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Any

from signalry.metrics.intervals import Groups, Interval, grouped, mean_interval, share_interval
from signalry.metrics.labels import UndefinedError
from signalry.metrics.reuse import LikenessBetween, Words, likeness, novelty, spaced_words
from signalry.records.accuracy import ANSWERED, Accuracy, Tally
from signalry.records.conventions import RepetitionFigures
from signalry.records.trial import Trial, message_text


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
    return [] if is_vector else spaced_words(message_text(trial.message))


class _MeanOverPairs:
    """A mean, from each pair's sum and count."""

    def __init__(self, sums: Groups, if_none: str, *, is_share: bool = False) -> None:
        if not sums:
            raise UndefinedError(if_none)
        self._sums, self._interval = sums, share_interval if is_share else mean_interval

    def mean(self) -> float:
        return fsum(total for total, _ in self._sums) / sum(count for _, count in self._sums)

    def interval(self) -> Interval:
        return self._interval(self._sums)


def _figures(repetition: int, own: list[Mention]) -> RepetitionFigures:
    choices = [(one.pair, trial) for one in own for trial in one.choices]
    scores = Accuracy.of(
        Tally(pair, t.outcome, 1, t.accuracy) for pair, t in choices if t.outcome in ANSWERED
    ).score
    spoken = [one for one in own if one.words]

    def against_previous(
        measure: Callable[[Words, Words], float], *, is_share: bool
    ) -> _MeanOverPairs:
        values = grouped((o.pair, measure(o.previous, o.words)) for o in spoken if o.previous)
        return _MeanOverPairs(values, "no pair had described its target before", is_share=is_share)

    measures: dict[str, Callable[[], _MeanOverPairs | LikenessBetween]] = {
        "accuracy": lambda: _MeanOverPairs(scores.groups, "no trial was answered", is_share=True),
        "words": lambda: _MeanOverPairs(
            grouped((one.pair, len(one.words)) for one in spoken), "no word was said"
        ),
        "novelty": lambda: against_previous(novelty, is_share=False),
        "likeness_within": lambda: against_previous(likeness, is_share=True),
        "likeness_between": lambda: LikenessBetween(
            [one.words for one in spoken],
            [one.target for one in spoken],
            [one.pair for one in spoken],
        ),
    }
    values: dict[str, Any] = dict.fromkeys(measures)
    intervals, undefined = {}, {}
    for name, measured in measures.items():
        try:
            measure = measured()
            values[name] = measure.mean()
            intervals[name] = measure.interval()
        except UndefinedError as reason:
            undefined[name if values[name] is None else f"intervals.{name}"] = str(reason)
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
