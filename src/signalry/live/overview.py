"""What the researcher's page shows."""

from typing import Any

from signalry.experiments.people.accuracy import accuracy, by_cell
from signalry.live.advancing import versions
from signalry.live.opening import Venue
from signalry.records.live import Round
from signalry.records.trial import Trial

RECENT = 30


def overview(venue: Venue) -> dict[str, Any]:
    store = venue.store
    rounds, cells = store.rounds(), by_cell(store.tallies())
    excluded = store.player_ids(excluded=True)
    told = {"id", "participant", "joined", "code", "played", "score", "ending"}
    told |= {"checks_passed", "checks_failed"}
    order = sorted(cells, key=lambda cell: (-cell.round, cell.system or "~", cell.role or ""))
    return {
        "name": venue.path.resolve().name,
        "rounds": [round.model_dump() for round in rounds],
        "study": _study(venue, rounds),
        "accuracy": [cell._asdict() | accuracy(cells[cell])._asdict() for cell in order],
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
