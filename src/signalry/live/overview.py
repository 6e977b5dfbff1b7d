"""What the researcher's page shows."""

from typing import Any

from signalry.experiments.people.results import accuracy, by_condition
from signalry.live.advancing import versions
from signalry.live.opening import Venue
from signalry.records.live import Round
from signalry.records.trial import Trial

RECENT = 30


def overview(venue: Venue) -> dict[str, Any]:
    store = venue.store
    rounds, conditions = store.rounds(), by_condition(store.outcome_counts())
    excluded = store.player_ids(excluded=True)
    told = {"id", "participant", "joined", "code", "played", "score", "ending"}
    told |= {"checks_passed", "checks_failed"}
    rows = [
        {"system": system, "round": round, "role": role} | accuracy(counts)
        for (round, system, role), counts in conditions.items()
    ]
    rows.sort(key=lambda row: (-row["round"], row["system"] or "~", row["role"] or ""))
    return {
        "name": venue.path.resolve().name,
        "rounds": [round.model_dump() for round in rounds],
        "study": _study(venue, rounds),
        "accuracy": rows,
        "recent": [_brief(trial) for trial in reversed(store.trials(last=RECENT))],
        "players": [
            player.model_dump(include=told) | {"excluded": player.id in excluded}
            for player in reversed(store.players())
        ],
    }


def _study(venue: Venue, rounds: list[Round]) -> dict[str, Any] | None:
    if (config := venue.study) is None:
        return None
    return {
        "versions": {system: versions(config, rounds, system) for system in config.systems},
        "successes_needed": config.schedule.seed_trials + config.schedule.validation_trials,
    }


def _brief(trial: Trial) -> dict[str, Any]:
    names = ("round", "purpose", "speaker", "listener", "system", "message", "outcome", "concept")
    return {name: getattr(trial, name) for name in names}
