"""A learner's notebook: their answered trials, each with the board that it showed at its end."""

from typing import Any

from signalry.live.opening import ServedExperiment
from signalry.records.live import LiveTrial, Person

MAX_ENTRIES = 200
_AT_ONCE = 5  # entries in one reply, since each holds a whole board of pictures


def noted(player: Person, trial: LiveTrial) -> Person:
    return player.but(notebook=[*player.notebook, trial.id][-MAX_ENTRIES:])


def entries(served: ServedExperiment, player: Person, after: str | None) -> dict[str, Any]:
    """The next few entries after that one, oldest first. `last` is the `after` of the next call."""
    start = player.notebook.index(after) + 1 if after in player.notebook else 0
    wanted = player.notebook[start : start + _AT_ONCE]
    found = {trial.id: trial for trial in served.store.trials_by_id(wanted)}
    return {
        "entries": [_entry(served, found[name]) for name in wanted if name in found],
        "last": wanted[-1] if wanted else after,
    }


def _entry(served: ServedExperiment, trial: LiveTrial) -> dict[str, Any]:
    return {
        "id": trial.id,
        "role": "speaker" if trial.speaker else "listener",
        "message": trial.message,
        "pictures": served.host.pictures(trial.layout, "listener"),
        "targets": trial.layout.listener_targets,
        "picks": trial.picks,
    }
