"""Trials as tables: one CSV file, or refbank's tables in two forms. Each is written row by row."""

import codecs
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from signalry.core import SignalryError, replacing
from signalry.core.cache import cache_folder
from signalry.core.files import locked
from signalry.core.spreadsheet import WriteRow, as_list, row_writer
from signalry.formats.pairs import with_pairs
from signalry.formats.refbank import CONDITIONS, NOT_PLAYED_OUT, TABLES, TIMED_OUT, Condition
from signalry.records.trial import FORMAT, PERSON, SIMULATED_PLAYER, Role, Trial, is_person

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
_LEFT_OUT = {"excluded": "excluded player", "redacted": "words were removed"}


def write_csv(path: Path, trials: Iterable[Trial]) -> None:
    """A column for each field of a trial. Lists are joined by semicolons."""
    header, stamp = [*(field.name for field in fields(Trial)), "simulated"], FORMAT.stamp
    # Without the byte order mark, Excel garbles every script but Latin.
    with _table(path, [*header, *stamp], "utf-8-sig", absent="") as write:
        for trial in trials:
            write([*(_field(trial, name) for name in header), *stamp.values()])


def write_refbank(folder: Path, trials: Iterable[Trial]) -> None:
    """Three of refbank's tables, with players' and conditions' names, and two more columns."""
    with _tables(folder, TABLES, _TRIALS, _CHOICES, _MESSAGES) as (row, choice, message):
        for number, game, turn, t in _numbered(trials):
            reason = _exclusion(t)
            place = [number, game, t.condition, 1, t.round, turn, t.repetition]
            seats = [t.listener_board, t.target, t.speaker, t.listener]
            row([*place, *seats, bool(reason), reason, t.role, t.simulated])
            choice([number, t.listener, _choice(t), _seconds(t)])
            if t.message:
                message([number, t.speaker, "describer", 1, False, t.message_seconds, t.message])


def write_strict_refbank(folder: Path, trials: Iterable[Trial]) -> None:
    """All five tables, as refbank's validator wants them."""
    conditions: dict[Condition, int] = {}
    players: dict[Hashable, int] = {}
    headers = _STRICT_TRIALS, _CHOICES, _MESSAGES, _CONDITIONS, _PLAYERS
    with _tables(folder, STRICT_TABLES, *headers) as (row, choice, message, describe, player):
        for number, game, turn, t in _numbered(trials):
            condition = _number(conditions, Condition(t.condition, t.role, t.simulated))
            speaker, listener = (_number(players, _player(t, r)) for r in ("speaker", "listener"))
            reason = _exclusion(t) or (SIMULATED_PLAYER if t.simulated else None)
            stage = 1 if t.round is None else t.round
            place = [number, game, condition, 1, stage, turn, t.repetition]
            row([*place, t.listener_board, t.target, speaker, listener, bool(reason), reason])
            if picked := _choice(t):
                choice([number, listener, picked, _seconds(t)])
            if str(t.message).strip():
                message([number, speaker, "describer", 1, False, t.message_seconds, t.message])
        for own, number in conditions.items():
            # "thin" is refbank's word for a game in which the matcher cannot write back.
            describe([number, "signalry", own.cite, "Signalry", 2, "thin", "English"])
        for number in players.values():
            player([number, None, None])


def _numbered(trials: Iterable[Trial]) -> Iterator[tuple[int, int, int, Trial]]:
    """Each trial after its own number, its game's, and its number in that game."""
    games: dict[str | None, int] = {}
    lengths: Counter[str | None] = Counter()
    for number, trial in enumerate(with_pairs(map(_fit_for_refbank, trials)), 1):
        lengths[trial.pair] += 1
        yield number, _number(games, trial.pair), lengths[trial.pair], trial


def _fit_for_refbank(trial: Trial) -> Trial:
    if len(trial.listener_targets) > 1 or not isinstance(trial.message, str):
        raise SignalryError(
            "refbank's tables hold games in words with one target; use csv or jsonl"
        )
    for name in trial.listener_board:
        if ";" in name or name.casefold() == TIMED_OUT:
            raise SignalryError(
                f"refbank's tables cannot hold an item named {name!r:.60}; use csv or jsonl"
            )
    return trial


def _number(numbers: dict[Any, int], key: Hashable) -> int:
    return numbers.setdefault(key, len(numbers) + 1)


def _player(trial: Trial, role: Role) -> Hashable:
    """Two players of one name are still two, and an unnamed person is another in each game."""
    name = getattr(trial, role)
    return name, trial.speaker == trial.listener and role, name == PERSON and trial.pair


def _exclusion(t: Trial) -> str | None:
    return _LEFT_OUT.get(t.purpose or "") or NOT_PLAYED_OUT.get(t.outcome)


def _choice(t: Trial) -> str | None:
    no_pick = TIMED_OUT if t.outcome == "timeout" else None
    return t.listener_board[t.picks[0]] if t.picks else no_pick


def _seconds(t: Trial) -> float | None:
    if is_person(t.speaker) and t.message_seconds is None:  # a restart left their turn untimed
        return None
    return t.pick_seconds and round(t.pick_seconds + (t.message_seconds or 0), 3)


def _field(trial: Trial, name: str) -> Any:
    value = getattr(trial, name)
    if isinstance(value, list):
        return " ".join(map(str, value)) if name == "message" else as_list(value)
    return value


@contextmanager
def _tables(
    folder: Path, names: Sequence[str], *headers: Sequence[str]
) -> Iterator[list[WriteRow]]:
    """Writes them side by side. If a trial is refused, the folder stays as it was."""
    is_new = not folder.exists()
    try:
        with ExitStack() as lock, ExitStack() as stack:
            yield [
                stack.enter_context(_table(folder / name, header, "utf-8", absent="NA"))
                for name, header in zip(names, headers, strict=True)
            ]
            # Exports take turns to put their tables in place, so that a folder never mixes two.
            # The lock is kept out of a folder that will be published.
            with suppress(SignalryError):
                lock.enter_context(locked(cache_folder() / "exports"))
    except SignalryError:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise


@contextmanager
def _table(path: Path, header: Sequence[str], encoding: str, *, absent: str) -> Iterator[WriteRow]:
    with replacing(path) as file:
        write = row_writer(codecs.getwriter(encoding)(file, "backslashreplace"), absent=absent)
        write(header)
        yield write
