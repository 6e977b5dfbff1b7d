"""Reads back the trials that Signalry wrote as JSON Lines or CSV."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from signalry.core import SignalryError
from signalry.core.spreadsheet import from_list, from_text
from signalry.formats.clicks import one_message
from signalry.formats.pairs import with_pairs
from signalry.formats.tables import Table, TableOptions
from signalry.formats.tables.keyed import json_lines
from signalry.records.live import is_game
from signalry.records.trial import FORMAT, Trial

_LISTS = ("speaker_board", "speaker_targets", "listener_board", "listener_targets", "picks")
COLUMNS = ("speaker", "listener", *_LISTS, "message", "outcome", *FORMAT.stamp)
_DECIMALS = ("_log_probability", "_seconds", "accuracy")
_TRIAL = TypeAdapter(Trial)

_Records = Iterator[tuple[int, Any]]
_log = logging.getLogger(__name__)


def read_json_lines(path: Path, options: TableOptions) -> list[Trial]:
    return _games(str(path), "line", json_lines(path, options))


def read_table(table: Table) -> list[Trial]:
    def records() -> _Records:
        for line, cells in table.rows():
            record: dict[str, Any] = {
                key: cell.replace(",", ".") if key.endswith(_DECIMALS) else from_text(cell)
                for key, cell in cells.items()
                if cell not in ("", "NA")  # R saves an empty cell as NA
            }
            record |= {key: from_list(record.get(key, "")) for key in _LISTS}
            if (version := cells["version"].removesuffix(".0")).isdecimal():
                record["version"] = int(version)
            yield line, record | {"message": from_text(cells["message"])}

    return _games(table.name, table.place, records())


def _games(name: str, unit: str, records: _Records) -> list[Trial]:
    """Without practice and attention checks, and each with its pair and repetition."""
    trials = []
    for line, record in records:
        place = f"{name}, {unit} {line}"
        try:
            trial = _TRIAL.validate_python(FORMAT.check(record, Path(place)))
        except ValidationError as error:
            fault = error.errors()[0]
            raise SignalryError(f"{place}: {fault['loc'][0]}: {fault['msg']}") from error
        if cause := _fault(trial):
            raise SignalryError(f"{place}: {cause}")
        if is_game(trial):
            trials.append(replace(trial, message=one_message([str(trial.message)])))
    if unpaired := sum(trial.pair is None for trial in trials):
        _log.warning(
            "%s: %d trials are of no repeated game, so all that the same two players played in a "
            "round counts as one game, and a target that comes again as a repetition",
            name,
            unpaired,
        )
    return list(with_pairs(trials))


def _fault(t: Trial) -> str | None:
    sizes = {len(t.speaker_targets), len(t.listener_targets), len(t.picks) or 1}
    if sizes != {1} or not isinstance(t.message, str):
        return "only games in words, with one target and one pick, are read as recorded games"
    boards = {"speaker_targets": t.speaker_board, "listener_targets": t.listener_board}
    for field, board in (boards | {"picks": t.listener_board}).items():
        if not all(0 <= place < len(board) for place in getattr(t, field)):
            return f"{field} is not a place on a board of {len(board)}; the first is 0"
    if t.outcome == "success" and not t.picks:
        return "the outcome is success, but picks is empty; correct one of them"
    return None
