"""Sorts repeated games into conditions, which never mix kinds of partner, and measures each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from signalry.analysis.conventions import Mention, figures_of, mentions
from signalry.core import SignalryError
from signalry.formats.trial_tables import NO_SYSTEM
from signalry.records.conventions import Condition, GamesAnalysis
from signalry.records.live import PRACTICE_AND_ATTENTION
from signalry.records.study_results import HUMAN, RECORDED, SIMULATED
from signalry.records.trial import Role, Trial, is_person

MAX_ROWS = 2000  # conditions times their repetitions
PARTNERS = {HUMAN: "people", RECORDED: "recorded people", SIMULATED: "simulated partners"}

_NEVER_SHOWN = ("excluded", "redacted", "probe", *PRACTICE_AND_ATTENTION)
_HELD_OUT = ("held out", "people")  # the second are the held-out pairs' own trials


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
        key.name: Condition(**key._asdict(), by_repetition=figures_of(found[key])) for key in shown
    }
    # Those of the systems if any played, with the partners who are nearest to live people.
    pooled = [key for key in shown if key.role and key.system != "control"] or shown
    partner = min((key.partner for key in pooled), key=list(PARTNERS).index, default=None)
    pooled = [key for key in pooled if key.partner == partner]
    if len(pooled) == 1:
        together = conditions[pooled[0].name].by_repetition
    else:
        together = figures_of(one for key in pooled for one in found[key])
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
        for mention in mentions(own):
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
