"""The figures of repeated games, for each repetition and each condition."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import fsum, sqrt
from typing import Any, NamedTuple

import numpy as np
import scipy
from rapidfuzz.distance import LCSseq

from signalry.core import SignalryError
from signalry.formats.trial_tables import NO_SYSTEM
from signalry.metrics.intervals import (
    Groups,
    Interval,
    grouped,
    jackknife_interval,
    mean_interval,
    share_interval,
)
from signalry.metrics.labels import Floats, Labels, UndefinedError, label, noting
from signalry.records.conventions import Condition, GamesAnalysis, RepetitionFigures
from signalry.records.live import PRACTICE_AND_ATTENTION
from signalry.records.study_results import HUMAN, RECORDED, SIMULATED
from signalry.records.trial import ANSWERED, Accuracy, Role, Tally, Trial, is_person, message_text

Words = Sequence[str]
Estimate = tuple[float, Callable[[], Interval]]  # a mean, and how to get its interval

MAX_ROWS = 2000  # conditions times their repetitions
PARTNERS = {HUMAN: "people", RECORDED: "recorded people", SIMULATED: "simulated partners"}

_NEVER_SHOWN = ("excluded", "redacted", "probe", *PRACTICE_AND_ATTENTION)
_HELD_OUT = ("held out", "people")  # the second are the held-out pairs' own trials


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
    return _figures_of(_mentions(trials))


def _mentions(trials: Iterable[Trial]) -> list[Mention]:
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


def _figures_of(some: Iterable[Mention]) -> list[RepetitionFigures]:
    """`some` may be any choice from what `_mentions` gave, such as one condition's."""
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


class _Key(NamedTuple):
    name: str
    partner: str
    system: str | None = None
    role: Role | None = None
    round: int | None = None
    label: str | None = None


def measure_games(source: str, trials: Sequence[Trial], round: int | None) -> GamesAnalysis:
    """Each system is measured in `round`, or else in the last that it played with each partner."""
    purposes = {trial.purpose for trial in trials}
    recorded = any(t.purpose in _HELD_OUT and is_person(t.speaker) for t in trials)
    held_out = recorded or purposes == {"held out"}
    found = _conditions(trials, held_out)
    rounds = sorted({key.round for key in found if key.round is not None})
    if round is not None and round not in rounds:
        known = f"those that have are {', '.join(map(str, rounds))}" if rounds else "leave it out"
        raise SignalryError(f"--round {round}: {source} has no repeated games in it; {known}")
    last: dict[tuple[str, str | None], int] = defaultdict(int)
    for key in found:
        last[key.partner, key.system] = max(last[key.partner, key.system], key.round or 0)
    wanted = last if round is None else dict.fromkeys(last, round)
    shown = [key for key in found if key.round in (None, wanted[key.partner, key.system])]
    shown.sort(key=lambda key: (bool(key.role), key.role, "" if key.role else key.name))
    if (rows := sum(len({one.repetition for one in found[key]}) for key in shown)) > MAX_ROWS:
        raise SignalryError(
            f"{source}: its {len(shown):,} conditions have {rows:,} repetitions in all, and at "
            f"most {MAX_ROWS:,} are measured; check that a repetition counts a target's mentions"
        )
    conditions = {
        key.name: Condition(**key._asdict(), by_repetition=_figures_of(found[key])) for key in shown
    }
    # Those of the systems if any played, with the partners who are nearest to live people.
    pooled = [key for key in shown if key.role and key.system != "control"] or shown
    partner = min((key.partner for key in pooled), key=list(PARTNERS).index, default=None)
    pooled = [key for key in pooled if key.partner == partner]
    if len(pooled) == 1:
        together = conditions[pooled[0].name].by_repetition
    else:
        together = _figures_of(one for key in pooled for one in found[key])
    notes = _left_out(trials) if shown else []
    if held_out and shown:
        notes.append("Only held-out trials are measured, from which no system learned.")
    if round is None and len(rounds) > 1:
        notes.append("Each system is shown in its last round; --round chooses another.")
    return GamesAnalysis(
        source=source,
        by_repetition=together,
        pooled=[key.name for key in pooled],
        conditions=conditions,
        notes=notes,
        undefined={} if shown else {"by_repetition": _why_none(trials)},
    )


def _conditions(trials: Sequence[Trial], held_out: bool) -> dict[_Key, list[Mention]]:
    not_live = {None} | {trial.round for trial in trials if trial.purpose == "held out"}
    histories = defaultdict(list)
    for trial in trials:
        if partner := _partner(trial, held_out, trial.round not in not_live):
            # People keep their history through changes of role and condition. A study's other
            # partners start anew with each system, role and round.
            apart = () if partner == HUMAN else (trial.system, trial.role, trial.round)
            histories[partner, apart].append(trial)
    found = defaultdict(list)
    for (partner, _), own in histories.items():
        by_label = len({trial.condition for trial in own if not trial.role}) > 1
        for mention in _mentions(own):
            found[_key(mention.choices[0], partner, by_label)].append(mention)
    return found


def _partner(trial: Trial, held_out: bool, is_live: bool) -> str | None:
    """Who it was played with; None if it is not to be measured."""
    if trial.purpose in _NEVER_SHOWN:
        return None
    if trial.purpose in _HELD_OUT:
        return (SIMULATED if trial.simulated else RECORDED) if held_out else None
    if trial.simulated:
        return SIMULATED if trial.purpose in (None, "play") and not held_out else None
    if trial.purpose:
        return HUMAN if is_live else None  # or else a study chose them from recorded games
    if trial.role or is_person(trial.listener):
        return HUMAN
    return RECORDED if is_person(trial.speaker) else SIMULATED  # as `play` seats them


def _key(trial: Trial, partner: str, by_label: bool) -> _Key:
    # An export that is read back names the others by their system, or as "partners".
    is_assigned = trial.purpose and trial.condition not in (trial.system, NO_SYSTEM)
    assigned = trial.condition if is_assigned and partner == HUMAN else None
    if trial.role:
        system = trial.system or trial.condition or "a model"
        name = f"{system} as {trial.role}, with {PARTNERS[partner]}"
        if assigned:
            name += f" ({assigned})"
        if trial.round is not None:
            name += f", round {trial.round}"
        return _Key(name, partner, system, trial.role, trial.round, assigned)
    if not trial.purpose and not is_person(trial.listener):
        speaker = PARTNERS[RECORDED] if is_person(trial.speaker) else trial.speaker
        return _Key(f"{speaker} to {trial.listener}", partner)
    label = assigned if trial.purpose else trial.condition
    name = f"({label})" if assigned or (label and by_label) else "with each other"
    return _Key(f"{PARTNERS[partner]} {name}", partner, label=label)


def _left_out(trials: Sequence[Trial]) -> list[str]:
    excluded = _count(t for t in trials if t.purpose == "excluded")
    unnumbered = _count(t for t in trials if t.repetition is None and t.purpose is None)
    counts = {"marked as excluded": excluded, "without a repetition": unnumbered}
    return [f"Trials {why} are left out: {n:,}." for why, n in counts.items() if n]


def _count(trials: Iterable[Trial]) -> int:
    return len({(trial.pair, trial.id or number) for number, trial in enumerate(trials)})


def _why_none(trials: Sequence[Trial]) -> str:
    if trials and all(trial.purpose == "excluded" for trial in trials):
        return "every trial is marked as excluded"
    return (
        "it holds no repeated games, which need rep_num in refbank's tables, --repetitions in "
        "`play`, `learn` or `serve`, or `learn --recorded`"
    )
