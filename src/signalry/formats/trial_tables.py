"""Trials as tables: one CSV file, or refbank's tables in two forms."""

import csv
import io
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from signalry.core import SignalryError, replacing
from signalry.core.spreadsheet import as_text
from signalry.formats.clicks import guarded
from signalry.formats.pairs import with_pairs
from signalry.formats.refbank import CONDITIONS, NOT_PLAYED_OUT, TABLES, TIMED_OUT, Condition
from signalry.records.trial import FORMAT, PERSON, SIMULATED_PLAYER, Role, Trial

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
_STRICT_TRIALS = _TRIALS[:-2]
_CONDITIONS = (
    *("condition_id", "dataset_id", "full_cite", "short_cite"),
    *("group_size", "structure", "language"),
)
_PLAYERS = ("player_id", "age", "gender")
STRICT_TABLES = (*TABLES, CONDITIONS, "players.csv")

_Table = list[list[Any]]


def write_csv(path: Path, trials: Iterable[Trial]) -> None:
    """A column for each field of a trial. Lists are joined by semicolons."""
    names = [field.name for field in fields(Trial)]
    # Columns that the first release lacked come last, so that its own keep their positions.
    first = names.index("pair")
    header = [*names[:first], "simulated", *FORMAT.stamp, *names[first:]]
    rows = ([FORMAT.stamp.get(name) or _field(trial, name) for name in header] for trial in trials)
    # Without the byte order mark, Excel garbles every script but Latin.
    _write(path, header, rows, "utf-8-sig", absent="")


def write_refbank(folder: Path, trials: Sequence[Trial]) -> None:
    """Three of refbank's tables, with players' and conditions' names, and two more columns."""
    rows: _Table = []
    choices: _Table = []
    messages: _Table = []
    for number, game, turn, t in _numbered(trials):
        reason = _exclusion(t)
        place = [number, game, t.condition, 1, t.round, turn, t.repetition]
        seats = [t.listener_board, t.target, t.speaker, t.listener]
        rows.append([*place, *seats, bool(reason), reason, t.role, t.simulated])
        choices.append([number, t.listener, _choice(t), _seconds(t)])
        if t.message:
            messages.append(
                [number, t.speaker, "describer", 1, False, t.message_seconds, t.message]
            )
    _write_tables(folder, TABLES, (_TRIALS, rows), (_CHOICES, choices), (_MESSAGES, messages))


def write_strict_refbank(folder: Path, trials: Sequence[Trial]) -> None:
    """All five tables, as refbank's validator wants them."""
    for name in {name for trial in trials for name in trial.listener_board}:
        if ";" in name or name.casefold() == TIMED_OUT:
            raise SignalryError(
                f"refbank's tables cannot hold an item named {name!r:.60}; use jsonl"
            )
    conditions: dict[Condition, int] = {}
    players: dict[Hashable, int] = {}
    rows: _Table = []
    choices: _Table = []
    messages: _Table = []
    for number, game, turn, t in _numbered(trials):
        condition = _number(conditions, Condition(t.condition, t.role, t.simulated))
        speaker, listener = (_number(players, _player(t, role)) for role in ("speaker", "listener"))
        board = list(map(guarded, t.listener_board))
        reason = _exclusion(t) or (SIMULATED_PLAYER if t.simulated else None)
        place = [number, game, condition, 1, 1 if t.round is None else t.round, turn, t.repetition]
        seats = [board, board[t.listener_targets[0]], speaker, listener]
        rows.append([*place, *seats, bool(reason), reason])
        if choice := _choice(t):
            choices.append([number, listener, guarded(choice), _seconds(t)])
        if (text := str(t.message)).strip():
            messages.append(
                [number, speaker, "describer", 1, False, t.message_seconds, guarded(text)]
            )
    # "thin" is refbank's word for a game in which the matcher cannot write back.
    described = [
        [number, "signalry", condition.cite, "Signalry", 2, "thin", "English"]
        for condition, number in conditions.items()
    ]
    _write_tables(
        folder,
        STRICT_TABLES,
        (_STRICT_TRIALS, rows),
        (_CHOICES, choices),
        (_MESSAGES, messages),
        (_CONDITIONS, described),
        (_PLAYERS, [[number, None, None] for number in players.values()]),
    )


def _numbered(trials: Sequence[Trial]) -> Iterator[tuple[int, int, int, Trial]]:
    """Each trial after its own number, its game's, and its number in that game."""
    if any(len(t.listener_targets) > 1 or not isinstance(t.message, str) for t in trials):
        raise SignalryError(
            "refbank's tables hold games in words with one target; use csv or jsonl"
        )
    games: dict[str | None, int] = {}
    lengths: Counter[str | None] = Counter()
    for number, trial in enumerate(with_pairs(trials), 1):
        lengths[trial.pair] += 1
        yield number, _number(games, trial.pair), lengths[trial.pair], trial


def _number(numbers: dict[Any, int], key: Hashable) -> int:
    return numbers.setdefault(key, len(numbers) + 1)


def _player(trial: Trial, role: Role) -> Hashable:
    """Two players of one name are still two, and an unnamed person is another in each game."""
    name = getattr(trial, role)
    return name, trial.speaker == trial.listener and role, name == PERSON and trial.pair


def _exclusion(t: Trial) -> str | None:
    return "excluded player" if t.purpose == "excluded" else NOT_PLAYED_OUT.get(t.outcome)


def _choice(t: Trial) -> str | None:
    no_pick = TIMED_OUT if t.outcome == "timeout" else None
    return t.listener_board[t.picks[0]] if t.picks else no_pick


def _seconds(t: Trial) -> float | None:
    return t.pick_seconds and round(t.pick_seconds + (t.message_seconds or 0), 3)


def _write_tables(
    folder: Path, names: Sequence[str], *tables: tuple[Sequence[str], _Table]
) -> None:
    for name, (header, rows) in zip(names, tables, strict=True):
        _write(folder / name, header, rows, "utf-8", absent="NA")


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
