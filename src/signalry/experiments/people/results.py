"""The accuracy and language of the rounds that people played."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import fsum
from typing import Any

from signalry.analysis.round_figures import language_figures, model_figures
from signalry.core import merge
from signalry.experiments.people.settings import PEOPLE
from signalry.experiments.studies.config import CONTROL
from signalry.metrics.intervals import FEWEST_GROUPS, share_interval
from signalry.metrics.wording import words
from signalry.records.live import Deployment, OutcomeCount, Person
from signalry.records.study_results import (
    HUMAN,
    ONE_PICK,
    ConditionResults,
    PartnerResults,
    RoundResults,
    StudyResults,
    SystemResults,
)
from signalry.records.trial import Role, Trial, message_text
from signalry.store import LiveStore

Matchup = tuple[int, str | None, Role | None]  # round, system, role; two people have no system

# A time-out is a failure to communicate. A player who has gone, or a broken model, is not.
_COUNTED = ("success", "failure", "timeout")
_ONLY_SIMULATED = ("fresh_comprehension", "held_out_comprehension", "held_out_generation")
_UNTESTED = dict.fromkeys(_ONLY_SIMULATED) | {
    "undefined": dict.fromkeys(_ONLY_SIMULATED, "it is measured with simulated partners only")
}
# Cached because the researcher's page polls, and past rounds do not change.
_interval = lru_cache(1024)(share_interval)


def with_people(
    results: StudyResults, store: LiveStore, earlier: Iterable[Trial] = ()
) -> StudyResults:
    """Adds the rounds that people played. `earlier` is what the systems said before them."""
    counts = store.outcome_counts()
    matchups = by_matchup(counts)
    spoken: dict[tuple[str | None, int | None], list[Trial]] = defaultdict(list)
    for trial in store.trials(role="speaker", purpose="play"):
        if trial.message:
            spoken[trial.system, trial.round].append(trial)
    partner = f"{results.partner}, then {HUMAN}" if results.systems else HUMAN
    said_before: dict[str | None, set[str]] = defaultdict(set)
    for trial in earlier:
        said_before[trial.system].update(words(message_text(trial.message)))
    for place, round in enumerate(store.rounds()):
        # Players from outside the study are known only by their trials.
        met = sorted({name for number, name, _ in matchups if name and number == round.number})
        guests = {name: Deployment(version=name) for name in met if name not in round.systems}
        for system, deployed in (round.systems | guests).items():
            said = spoken[system, round.number]
            figures = merge(
                _rates("comprehension", matchups[round.number, system, "listener"]),
                _rates("generation", matchups[round.number, system, "speaker"]),
                _UNTESTED,
                language_figures(said, [str(t.concept) for t in said], said_before[system]),
                model_figures(deployed.learned_from, deployed.lambdas),
            )
            row = RoundResults(round=round.number, partner=HUMAN, model=deployed.version, **figures)
            results.systems.setdefault(system, SystemResults(rounds=[])).rounds.append(row)
        if not place:  # the control is this round's full system, deployed again
            said_before[CONTROL] = set(said_before["full"])
    pairs = _rates("success", [count for count in counts if count.system is None])
    found: dict[str, Any] = {"partner": partner, "people": PartnerResults(**pairs)}
    players = store.players()
    if any(player.condition for player in players) or results.partner == HUMAN:
        found["conditions"] = by_condition(counts, players)
    return results.model_copy(update=found)


def by_condition(
    counts: Iterable[OutcomeCount], players: Iterable[Person]
) -> list[ConditionResults]:
    assigned = {player.id: player.condition for player in players}
    groups = defaultdict(list)
    for count in counts:
        condition = assigned.get(str(count.speaker or count.listener))
        groups[condition or "", count.system or PEOPLE].append(count)
    return [
        ConditionResults(condition=condition or None, partner=partner, **_rates("success", own))
        for (condition, partner), own in sorted(groups.items())
    ]


def by_matchup(counts: Iterable[OutcomeCount]) -> dict[Matchup, list[OutcomeCount]]:
    matchups = defaultdict(list)
    for count in counts:
        matchups[count.round, count.system, count.role].append(count)
    return matchups


def accuracy(counts: Sequence[OutcomeCount]) -> dict[str, Any]:
    """`value` is the share of successes, and `value_by_picture` the trials' mean accuracy.

    Both are over the same trials, and a time-out scores 0 in both.
    """
    outcomes: Counter[str] = Counter()
    players: dict[frozenset[str | None], list[OutcomeCount]] = defaultdict(list)  # or pairs
    for count in counts:
        outcomes[count.outcome] += count.trials
        if count.outcome in _COUNTED:
            players[frozenset((count.speaker, count.listener))].append(count)
    trials = [sum(count.trials for count in own) for own in players.values()]
    successes = [sum(c.trials for c in own if c.outcome == "success") for own in players.values()]
    scores = [fsum(count.accuracy_sum or 0 for count in own) for own in players.values()]
    is_scored = any(count.accuracy_sum is not None for count in counts)
    value, interval = _mean(successes, trials) if trials else (None, None)
    by_picture, its_interval = _mean(scores, trials) if is_scored else (None, None)
    return {
        "value": value,
        "interval": interval,
        "value_by_picture": by_picture,
        "interval_by_picture": its_interval,
        "trials": sum(trials),
        "players": len(players),
        "outcomes": dict(sorted(outcomes.items())),
    }


def _mean(sums: Sequence[float], trials: Sequence[int]) -> tuple[float, tuple[float, float] | None]:
    """The mean over all trials and its interval, from each player's sum and number of trials."""
    players = tuple(sorted(zip(sums, trials, strict=True)))
    return fsum(sums) / sum(trials), _interval(players) if len(players) >= FEWEST_GROUPS else None


def _rates(name: str, counts: Sequence[OutcomeCount]) -> dict[str, Any]:
    """The fields of a `Rates` model for one accuracy and its figure by picture."""
    found = accuracy(counts)
    fields: dict[str, Any] = {"intervals": {}, "undefined": {}}
    reason = "no trial was answered" if found["trials"] else "there is no such trial"
    if found["outcomes"].keys() & {"success", "failure"}:
        reason = ONE_PICK
    for suffix in ("", "_by_picture"):
        fields[name + suffix] = found["value" + suffix]
        if fields[name + suffix] is None:
            fields["undefined"][name + suffix] = reason
        elif interval := found["interval" + suffix]:
            fields["intervals"][name + suffix] = interval
    return fields | {key: {name: found[key]} for key in ("trials", "players", "outcomes")}
