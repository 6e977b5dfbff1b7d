"""What the researcher's page shows of the database."""

from typing import Any

from signalry.experiments.people.players import player_row
from signalry.experiments.people.results import accuracy, by_condition, by_matchup
from signalry.live.opening import ServedExperiment
from signalry.live.training import TrainingStatus
from signalry.records.accuracy import ANSWERED
from signalry.records.live import OutcomeCount, Round

RECENT_TRIALS = 30
_TRIAL_KEYS = {"id", "round", "purpose", "original_purpose", "speaker", "listener", "system"}
_TRIAL_KEYS |= {"message", "outcome", "concept", "repetition", "condition"}
_PLAYER_KEYS = {"id", "joined", "score", "errors", "queued"}


def overview(served: ServedExperiment, training: TrainingStatus) -> dict[str, Any]:
    store, settings = served.store, served.settings
    rounds, counts, players = store.rounds(), store.outcome_counts(), store.players()
    excluded, recent = store.player_ids(excluded=True), reversed(store.trials(last=RECENT_TRIALS))
    conditions = by_condition(counts, players) if any(one.condition for one in players) else []
    return {
        "name": served.path.resolve().name,
        "rounds": [round.model_dump() for round in rounds],
        "study": _study(served, rounds),
        "training": training.shown(rounds[-1].number, answered_trials(counts)),
        "accuracy": _accuracy(rounds, counts),
        "recent": [{name: getattr(trial, name) for name in _TRIAL_KEYS} for trial in recent],
        "accuracy_by_condition": [row.model_dump() for row in conditions],
        "conditions": {name: one.share for name, one in settings.conditions.items()},
        **settings.model_dump(include={"bonus", "quota", "capacity"}),
        "players": [
            player.model_dump(include=_PLAYER_KEYS)
            | player_row(player, excluded=player.id in excluded, bonus=settings.bonus)
            for player in reversed(players)
        ],
    }


def answered_trials(counts: list[OutcomeCount]) -> int:
    return sum(count.trials for count in counts if count.outcome in ANSWERED)


def _study(served: ServedExperiment, rounds: list[Round]) -> dict[str, Any] | None:
    if not (config := served.study):
        return None
    from signalry.live.advancing import versions  # it loads torch

    return {
        "versions": {name: versions(config, rounds, name) for name in config.systems},
        "successes_needed": config.schedule.seed_trials + config.schedule.validation_trials,
    }


def _accuracy(rounds: list[Round], counts: list[OutcomeCount]) -> list[dict[str, Any]]:
    models: dict[tuple[int, str | None], str] = {
        (round.number, system): deployed.version
        for round in rounds
        for system, deployed in round.systems.items()
    }
    rows: list[dict[str, Any]] = [
        {"system": system, "round": round, "role": role, "model": models.get((round, system))}
        | accuracy(own)
        for (round, system, role), own in by_matchup(counts).items()
    ]
    return sorted(rows, key=lambda row: (-row["round"], row["system"] or "~", row["role"] or ""))
