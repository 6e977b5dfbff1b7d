"""refbank's tables of trials, choices and messages, joined on `trial_id`."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from signalry.core import SignalryError
from signalry.formats.clicks import PERSON, click_trial, one_message
from signalry.formats.delimited import Row, read_rows
from signalry.records.trial import ROLES, Trial

TABLES = ("trials.csv", "choices.csv", "messages.csv")

_TRIAL_COLUMNS = ("trial_id", "option_set", "target", "rep_num", "describer", "matchers")
_CHOICE_COLUMNS = ("trial_id", "player_id", "choice_id")
_MESSAGE_COLUMNS = ("trial_id", "role", "message_number", "text")
_ABSENT = ("", "NA")  # as R writes it
_TRUE, _FALSE = ("true", "t", "yes", "1", "1.0"), ("false", "f", "no", "0", "0.0", "na", "")

_log = logging.getLogger(__name__)


def read_refbank(trials: Path, choices: Path, messages: Path) -> list[Trial]:
    """One trial for each row of `trials` and each of its matchers, in that table's order."""
    rows: dict[str, Row] = {}
    for row in read_rows(trials, _TRIAL_COLUMNS):
        with _at(trials, row):
            if (first := rows.setdefault(_id(row.cells["trial_id"]), row)) is not row:
                raise ValueError(f"line {first.line} has the same trial_id; keep one of them")
    chosen = _read_choices(choices, rows)
    said = _read_messages(messages, rows)
    people: dict[str, str] = {}

    def alias(player: str) -> str:
        # Published ids may be a platform's, so none reaches a record.
        return people.setdefault(player, f"{PERSON}-{len(people) + 1}") if player else PERSON

    played = []
    unrecorded = 0
    for trial_id, row in rows.items():
        cells = row.cells
        for matcher in _matchers(row) or chosen[trial_id] or [""]:
            choice = chosen[trial_id].get(matcher, "")
            unrecorded += choice == ""
            with _at(trials, row):
                board = _items(cells["option_set"])
                trial = replace(
                    click_trial(
                        board, board, cells["target"], None if _is_no_pick(choice) else choice
                    ),
                    speaker=alias(_id(cells["describer"])),
                    listener=alias(matcher),
                    message=said.get(trial_id, ""),
                    repetition=_whole_number(row, "rep_num"),
                    # The last two columns are those of Signalry's own export.
                    purpose="excluded"
                    if _flag(row, "exclude") or _flag(row, "simulated")
                    else None,
                    role=next((role for role in ROLES if role == cells.get("system_role")), None),
                )
            played.append(trial)
    if unrecorded:
        _log.warning("%s: no choice in %d trials, which count as time-outs", choices, unrecorded)
    return played


def _read_choices(path: Path, trials: dict[str, Row]) -> dict[str, dict[str, str]]:
    """By trial and matcher; empty where none is recorded."""
    chosen: dict[str, dict[str, str]] = defaultdict(dict)
    for row in read_rows(path, _CHOICE_COLUMNS):
        with _at(path, row):
            trial_id, player = _trial_id(row, trials), _id(row.cells["player_id"])
            if (matchers := _matchers(trials[trial_id])) and player not in matchers:
                raise ValueError(f"player_id {player!r:.60} is not among this trial's matchers")
            if player in chosen[trial_id]:
                raise ValueError("this player has already chosen in this trial; keep one choice")
            choice = "" if row.cells["choice_id"] in _ABSENT else row.cells["choice_id"]
            options = trials[trial_id].cells["option_set"]
            if not _is_no_pick(choice) and choice.casefold() not in _items(options.casefold()):
                raise ValueError(
                    f"choice_id {choice!r:.60} is neither timed_out nor in this trial's "
                    f"option_set, {options!r:.200}"
                )
            chosen[trial_id][player] = choice
    return chosen


def _read_messages(path: Path, trials: dict[str, Row]) -> dict[str, str]:
    """What each trial's describer said about the target."""
    numbered = defaultdict(list)
    left_out = 0
    for row in read_rows(path, _MESSAGE_COLUMNS):
        with _at(path, row):
            trial_id, role = _trial_id(row, trials), row.cells["role"]
            if role.casefold() not in ("describer", "matcher"):
                raise ValueError(f"role is {role!r:.60}; it should be describer or matcher")
            if role.casefold() == "matcher" or _flag(row, "message_irrelevant"):
                left_out += 1
            elif (text := row.cells["text"]) not in _ABSENT:
                numbered[trial_id].append((_whole_number(row, "message_number"), row.line, text))
    if left_out:
        _log.warning("%s: left out %d messages, matchers' or marked irrelevant", path, left_out)
    for messages in numbered.values():
        if all(number is not None for number, _, _ in messages):
            messages.sort()
    return {trial_id: one_message(text for *_, text in said) for trial_id, said in numbered.items()}


@contextmanager
def _at(path: Path, row: Row) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SignalryError(f"{path}, line {row.line}: {error}") from error


def _is_no_pick(choice: str) -> bool:
    return choice.casefold() in ("", "timed_out")


def _id(cell: str) -> str:
    # pandas writes 7 as 7.0 in a column with gaps.
    return "" if cell in _ABSENT else cell.removesuffix(".0")


def _items(cell: str) -> list[str]:
    return [] if cell in _ABSENT else [item.strip() for item in cell.split(";") if item.strip()]


def _matchers(trial: Row) -> list[str]:
    return [_id(player) for player in _items(trial.cells["matchers"])]


def _trial_id(row: Row, trials: dict[str, Row]) -> str:
    if (trial_id := _id(row.cells["trial_id"])) not in trials:
        raise ValueError(
            f"trial_id {trial_id!r:.60} is not in {TABLES[0]}; add that trial or remove this row"
        )
    return trial_id


def _whole_number(row: Row, column: str) -> int | None:
    if (cell := row.cells[column]) in _ABSENT:
        return None
    whole, _, fraction = cell.partition(".")
    if not whole.isdecimal() or fraction.strip("0"):
        raise ValueError(f"{column} is {cell!r:.60}; it should be a whole number, or NA")
    return int(whole)


def _flag(row: Row, column: str) -> bool:
    cell = row.cells.get(column, "")
    if cell.casefold() not in _TRUE + _FALSE:
        raise ValueError(f"{column} is {cell!r:.60}; it should be TRUE, FALSE or NA")
    return cell.casefold() in _TRUE
