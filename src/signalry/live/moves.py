"""The rules of one trial: which moves are legal, and how they end it."""

import unicodedata
from http import HTTPStatus
from typing import TYPE_CHECKING, Literal

from signalry.experiments.people.settings import LiveSettings
from signalry.live.guards import RequestError
from signalry.live.host import Picked, Rules
from signalry.metrics.wording import words
from signalry.records.live import (
    Ending,
    LiveTrial,
    Message,
    Person,
    unpaired,
)

if TYPE_CHECKING:
    from signalry.games.player import Said

MAX_CHARACTERS = 500  # of a description; nobody types so many in 45 seconds


def legal_message(message: Message, rules: Rules) -> Message:
    """Returns a valid message unchanged, except that text is put on one line."""
    if rules.symbols:
        count, length = rules.symbols
        known = isinstance(message, list) and all(1 <= symbol <= count for symbol in message)
        if not (known and 1 <= len(message) <= length):
            raise _illegal(f"Send 1 to {length} symbols, each a number from 1 to {count}.")
        return message
    if not isinstance(message, str) or len(message) > MAX_CHARACTERS:
        raise _illegal(f"Write a description of at most {MAX_CHARACTERS} characters.")
    printable = "".join(" " if unicodedata.category(c) == "Cc" else c for c in message)
    text = " ".join(printable.split())
    if not words(text):
        raise _illegal("Write at least one word.")
    return text


def legal_picks(picks: list[int], trial: LiveTrial, rules: Rules) -> list[int]:
    places = len(trial.layout.listener_board)
    if len(set(picks)) < len(picks) or not all(0 <= place < places for place in picks):
        raise _illegal("Pick pictures that are on the board, each once.")
    if not rules.many_picks and len(picks) != 1:
        raise _illegal("Pick one picture.")
    return sorted(picks)


def after_pick(trial: LiveTrial, picks: list[int], rules: Rules) -> LiveTrial:
    return trial.but(picks=picks, **rules.outcome(trial, picks))


def after_model(trial: LiveTrial, move: "Said | Picked | None", rules: Rules) -> LiveTrial:
    if move is None:
        return trial.but(outcome="error")
    if not isinstance(move, Picked):
        message = move.message if isinstance(move.message, str) else list(move.message)
        return trial.but(message=message, message_log_probability=move.log_probability)
    return after_pick(trial, move.picks, rules).but(pick_log_probability=move.log_probability)


def was_held_up(trial: LiveTrial, name: str, seconds: float | None) -> bool:
    """Whether a description counts however late it arrives, since it was sent in time.

    Only a model can wait for it. A pick never counts late, because its answer may have been shown.
    """
    awaited = trial.system and trial.speaker == name and trial.message is None
    return bool(awaited) and seconds is not None and seconds <= (trial.allowed or 0)


def check_was_held_up(trial: LiveTrial, seconds: float | None) -> bool:
    """Whether an attention check timed out only because its pick was delayed on the way."""
    timed_out = trial.purpose == "attention" and trial.outcome == "timeout"
    return timed_out and seconds is not None and seconds < (trial.allowed or 0)


def time_taken(trial: LiveTrial, now: float, by_page: float | None) -> float | None:
    """The page's own measure leaves out a delay on the way. After a restart, neither is right."""
    if trial.restarted:
        return None
    by_server = max(0, now - trial.since)
    return round(by_server if by_page is None else min(by_server, by_page), 3)


def with_result(player: Person, trial: LiveTrial) -> Person:
    """Adds the trial to the player's counts, if it is theirs and is over."""
    outcome = trial.outcome
    if outcome is None or player.id not in trial.people or trial.purpose == "practice":
        return player
    if trial.purpose != "attention":
        return counting(player, trial, 1)
    if outcome == "left":  # it says nothing of their attention, so they get another
        return player.but(checks_due=[player.played, *player.checks_due])
    if outcome == "success":
        return player.but(checks_passed=player.checks_passed + 1)
    return player.but(checks_failed=player.checks_failed + 1)


def counting(player: Person, trial: LiveTrial, times: Literal[1, -1]) -> Person:
    """Adds a finished trial of the game to the player's counts, or takes it back."""
    speaks = trial.speaker == player.id
    answered = bool(trial.message if speaks else trial.picks)
    had_turn = speaks or trial.message is not None
    parted = trial.outcome == "left" and not trial.system
    owed = player.id in trial.gone if parted else had_turn
    counts = {
        "played": 1,
        "answered": answered,
        "missed": owed and not answered,
        "cut_short": trial.outcome == "left",
        "errors": trial.outcome == "error",
        "successes": trial.outcome == "success",
        "score": trial.credit,
    }
    return player.but(**{name: getattr(player, name) + times * n for name, n in counts.items()})


def ended(player: Person, ending: Ending, settings: LiveSettings) -> Person:
    """The player at the end of their session. Whoever answered too little earns no code."""
    player = unpaired(player).but(ending=ending, trial=None, block=None)
    turns = player.answered + player.missed
    if ending == "dropped out":  # the trials that were never played would have been their turns
        turns += settings.of(player.condition).trials - player.played
    if player.earned_code and turns and player.answered / turns < settings.least_answered:
        return player.but(ending="unanswered")
    if ending == "finished" and player.errors > player.played / 2:
        return player.but(ending="model failed")
    return player


def _illegal(advice: str) -> RequestError:
    return RequestError(HTTPStatus.UNPROCESSABLE_ENTITY, advice)
