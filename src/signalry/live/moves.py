"""The rules of one trial: which moves are legal, and how they end it."""

import unicodedata
from http import HTTPStatus

from signalry.games.boards import as_sets
from signalry.games.player import Said
from signalry.live.host import Picked, Rules
from signalry.live.refusal import RefusalError
from signalry.metrics.wording import words
from signalry.records.live import DRILLS, LiveTrial, Message, Person

MAX_CHARACTERS = 500  # of a description; nobody types so many in 45 seconds


def legal_message(message: Message, rules: Rules) -> Message:
    """Text comes back as one line, and otherwise as it was typed."""
    if rules.symbols:
        count, length = rules.symbols
        known = isinstance(message, list) and all(1 <= symbol <= count for symbol in message)
        if not (known and 1 <= len(message) <= length):
            raise _illegal(f"Send 1 to {length} symbols, each a number from 1 to {count}.")
        return message
    if not isinstance(message, str) or len(message) > MAX_CHARACTERS:
        raise _illegal(f"Write a description of at most {MAX_CHARACTERS} characters.")
    text = " ".join("".join(" " if _is_control(c) else c for c in message).split())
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
    size = len(trial.layout.listener_board)
    sets = as_sets([picks], size), as_sets([trial.layout.listener_targets], size)
    return trial.but(picks=picks, **rules.scoring.outcomes(*sets)[0])


def after_model(trial: LiveTrial, move: Said | Picked | None, rules: Rules) -> LiveTrial:
    if move is None:
        return trial.but(outcome="error")
    if isinstance(move, Said):
        message = move.message if isinstance(move.message, str) else list(move.message)
        return trial.but(message=message, message_log_probability=move.log_probability)
    return after_pick(trial, move.picks, rules).but(pick_log_probability=move.log_probability)


def credited(player: Person, trial: LiveTrial) -> Person:
    """The player's counts, with this trial if it is over."""
    outcome = trial.outcome
    if outcome is None or player.id not in trial.people:
        return player
    if trial.purpose not in DRILLS:
        return player.but(played=player.played + 1, score=player.score + trial.credit)
    if trial.purpose == "practice":
        return player
    if outcome == "success":
        return player.but(checks_passed=player.checks_passed + 1)
    return player.but(checks_failed=player.checks_failed + 1)


def _is_control(character: str) -> bool:
    return unicodedata.category(character) == "Cc"


def _illegal(mend: str) -> RefusalError:
    return RefusalError(HTTPStatus.UNPROCESSABLE_ENTITY, mend)
