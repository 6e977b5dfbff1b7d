"""Everything that the server sends to a player's browser about their session.

Fields are named one by one, so that a new field of a record stays on the server. A listener's
view is built without the target, the speaker's order, the names of items, or the system.
"""

import asyncio
from typing import Any

from signalry.live.moves import MAX_CHARACTERS
from signalry.live.notebook import MAX_ENTRIES
from signalry.live.opening import ServedExperiment
from signalry.live.registry import LOBBY
from signalry.live.timekeeping import longest_wait
from signalry.records.live import PRACTICE_AND_ATTENTION, LiveTrial, Person
from signalry.records.trial import Role


def about(served: ServedExperiment) -> dict[str, Any]:
    settings, rules = served.settings, served.host.rules
    return {
        "title": settings.title,
        "consent": settings.consent,
        "trials": settings.trials,
        "repetitions": settings.repetitions,
        "speaker_seconds": settings.speaker_seconds,
        "least_answered": settings.least_answered,
        "require_participant": settings.require_participant,
        "game": rules.game,
        "many_picks": rules.many_picks,
        "tutoring": rules.person_learns,
        "symbols": rules.symbols and {"count": rules.symbols[0], "length": rules.symbols[1]},
        "characters": MAX_CHARACTERS,
        "notebook_entries": MAX_ENTRIES,
    }


def stamp(player: Person, trial: LiveTrial | None) -> str:
    """A version of the view. It changes with the screen, and when the screen's clock is reset."""
    return f"{_screen(player, trial)}-{trial.since if trial else player.waiting_since}"


def _screen(player: Person, trial: LiveTrial | None) -> str:
    """Names what the page shows. What a player has typed or picked lasts as long as this does."""
    parts = [trial.id, str(trial.message is not None), str(trial.outcome)] if trial else []
    return "-".join([_stage(player), *parts])


async def view(
    served: ServedExperiment, player: Person, trial: LiveTrial | None, now: float
) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "stamp": stamp(player, trial),
        "screen": _screen(player, trial),
        "stage": _stage(player),
        "played": player.played,
        "score": player.score,
        "errors": player.errors,
        "counted": player.counted,
        "noted": player.notebook[-1] if player.notebook else None,
        "paired": player.partner is not None,
    }
    if player.ending:
        shown["ending"] = player.ending
    if player.earned_code:
        shown |= {"code": player.code, "completion_url": served.settings.completion_url}
    if player.waiting_since is not None:
        allowed = longest_wait(player, served.settings)
        shown["seconds"] = _seconds(player.waiting_since, allowed, now)
    if trial:
        shown["trial"] = await _trial(served, trial, player.id, now)
    return shown


def _stage(player: Person) -> str:
    if player.ending:
        return "over"
    if player.trial:
        return "trial"
    if player.waiting_since is not None:
        return "lobby" if player.group == LOBBY else "waiting"
    return "ready" if player.practised else "new"


async def _trial(
    served: ServedExperiment, trial: LiveTrial, name: str, now: float
) -> dict[str, Any]:
    role: Role = "speaker" if trial.speaker == name else "listener"
    # An answer is shown only once it is too late to use.
    answered = served.host.rules.shows_answers and trial.picks is not None
    side = "listener" if answered else role
    shown: dict[str, Any] = {
        "id": trial.id,
        "kind": trial.purpose if trial.purpose in PRACTICE_AND_ATTENTION else "game",
        "role": role,
        "side": side,
        "pictures": await asyncio.to_thread(served.host.pictures, trial.layout, side),
        "message": trial.message,
        "your_move": trial.mover == name,
        "outcome": trial.outcome,
    }
    if side == "speaker":
        shown["targets"] = trial.layout.speaker_targets
    else:
        shown["picks"] = trial.picks
    if answered:
        shown |= {"targets": trial.layout.listener_targets, "accuracy": trial.accuracy}
    if trial.repetition:
        shown |= {"repetition": trial.repetition, "repetitions": trial.repetitions}
    if trial.repetition and trial.outcome:
        shown |= _answer(trial, role)
    if trial.allowed and not trial.outcome:
        shown["seconds"] = _seconds(trial.since, trial.allowed, now)
    return shown


def _answer(trial: LiveTrial, role: Role) -> dict[str, list[int]]:
    """What a model's history holds: the target and the pick, however the trial ended.

    Both are on the player's own board, since a speaker who saw the listener's could name places.
    """
    layout = trial.layout
    board = layout.speaker_board if role == "speaker" else layout.listener_board
    places = {"targets": layout.listener_targets, "picks": trial.picks or []}
    return {
        key: [board.index(layout.listener_board[place]) for place in own]
        for key, own in places.items()
    }


def _seconds(since: float, allowed: float, now: float) -> dict[str, float]:
    return {"left": round(max(0, since + allowed - now), 1), "allowed": allowed}
