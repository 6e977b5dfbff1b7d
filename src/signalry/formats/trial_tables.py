"""Trials as tables: one CSV file, or refbank's three."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from signalry.core import SignalryError, replacing
from signalry.core.spreadsheet import as_text
from signalry.formats.refbank import TABLES
from signalry.records.trial import FORMAT, Trial

_TRIALS = (
    *("trial_id", "game_id", "condition_id", "room_num", "stage_num", "trial_num", "rep_num"),
    *("option_set", "target", "describer", "matchers", "exclude", "exclusion_reason"),
    *("system_role", "simulated"),  # added, so that programs are not mistaken for people
)
_CHOICES = ("trial_id", "player_id", "choice_id", "time_stamp")
_MESSAGES = (
    *("trial_id", "player_id", "role", "message_number"),
    *("message_irrelevant", "time_stamp", "text"),
)
_NOT_PLAYED_OUT = {"left": "a player left", "error": "the model failed"}


def write_csv(path: Path, trials: Iterable[Trial]) -> None:
    """A column for each field of a trial. Lists are joined by semicolons."""
    names = [field.name for field in fields(Trial)]
    rows = (
        [*(_field(trial, name) for name in names), trial.simulated, *FORMAT.stamp.values()]
        for trial in trials
    )
    # Without the byte order mark, Excel garbles every script but Latin.
    _write(path, [*names, "simulated", *FORMAT.stamp], rows, "utf-8-sig", absent="")


def write_refbank(folder: Path, trials: Sequence[Trial]) -> None:
    """A game is all that two players played together in one round and for one purpose."""
    if any(len(t.listener_targets) > 1 or not isinstance(t.message, str) for t in trials):
        raise SignalryError(
            "refbank's tables hold games in words with one target; use csv or jsonl"
        )
    games: dict[object, int] = {}
    lengths: Counter[int] = Counter()
    mentions: Counter[tuple[int, str]] = Counter()
    rows, choices, messages = [], [], []
    for number, t in enumerate(trials, 1):
        apart = t.purpose if t.simulated else None
        together = (frozenset((t.speaker, t.listener)), t.system, t.round, apart)
        game = games.setdefault(together, len(games) + 1)
        target = t.listener_board[t.listener_targets[0]]
        lengths[game] += 1
        mentions[game, target] += 1
        reason = "excluded player" if t.purpose == "excluded" else _NOT_PLAYED_OUT.get(t.outcome)
        place = [t.system or "partners", 1, t.round, lengths[game]]
        place.append(t.repetition or mentions[game, target])
        seats = [t.listener_board, target, t.speaker, t.listener]
        rows.append([number, game, *place, *seats, bool(reason), reason, t.role, t.simulated])
        no_pick = "timed_out" if t.outcome == "timeout" else None
        choice = t.listener_board[t.picks[0]] if t.picks else no_pick
        seconds = t.pick_seconds and round(t.pick_seconds + (t.message_seconds or 0), 3)
        choices.append([number, t.listener, choice, seconds])
        if t.message:
            messages.append(
                [number, t.speaker, "describer", 1, False, t.message_seconds, t.message]
            )
    tables = zip(TABLES, (_TRIALS, _CHOICES, _MESSAGES), (rows, choices, messages), strict=True)
    for name, header, table in tables:
        _write(folder / name, header, table, "utf-8", absent="NA")


def _field(trial: Trial, name: str) -> Any:
    value = getattr(trial, name)
    return " ".join(map(str, value)) if name == "message" and isinstance(value, list) else value


def _write(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]], encoding: str, *, absent: str
) -> None:
    with replacing(path) as file:
        text = io.TextIOWrapper(file, encoding, errors="backslashreplace", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        writer.writerows([absent if v is None else _cell(v) for v in row] for row in rows)
        text.detach()


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, list):
        value = ";".join(map(str, value))
    return as_text(value) if isinstance(value, str) else value
