"""Reference games that people played, from the formats that they are published in."""

from dataclasses import replace
from pathlib import Path

from signalry.core import SignalryError, reading
from signalry.formats.cogen import read_cogen
from signalry.formats.delimited import column_key
from signalry.formats.exports import read_csv, read_json_lines
from signalry.formats.refbank import CONDITIONS, TABLES, read_refbank
from signalry.records.trial import Trial

LARGEST_FILE = 500_000_000  # bytes

_PLAYED = "trials.jsonl"  # as `play --out` names it
_HEAD = 65_536  # bytes, in which a file shows its format


def read_games(path: Path, *, simulated: bool = False, as_written: bool = False) -> list[Trial]:
    """Every trial in refbank's tables, CoGen's JSON, an export, or what `play` wrote.

    A pair's trials come in the order played, and other pairs' may come between them. With
    `as_written`, refbank's rows keep their order. Items keep the ids they were written with.
    A simulated partner's trials have the purpose "excluded", unless `simulated` asks for them.
    """
    with reading(path, "a folder of refbank's tables, CoGen's JSON, or a Signalry export"):
        trials = _read_folder(path, as_written) if path.is_dir() else _read_file(path)
    if not trials:
        raise SignalryError(f"{path} holds no trials")
    if any(trial.repetition == 0 for trial in trials):  # the file counts from 0
        trials = [
            t if t.repetition is None else replace(t, repetition=t.repetition + 1) for t in trials
        ]
    if simulated:
        return trials
    return [t.excluded() if t.simulated else t for t in trials]


def holds_games(path: Path) -> bool:
    """Whether `path` looks like a folder for `read_games`, or like a file of CoGen's.

    Signalry's JSON Lines and CSV files do not count, because they are also corpora.
    """
    with reading(path, "a file or a folder"):
        if not path.is_dir():
            return path.is_file() and _is_cogen(path)
        files = _files(path)
        if files.keys() & TABLES[1:] or {_PLAYED, "play.json"} <= files.keys():
            return True
        return any(map(_is_cogen, files.values()))


def _read_folder(folder: Path, as_written: bool) -> list[Trial]:
    files = _files(folder)
    if _PLAYED in files and not files.keys() & TABLES[1:]:
        return _read_file(files[_PLAYED])
    if files.keys() & TABLES:
        trials, choices, messages = (files.get(table, folder / table) for table in TABLES)
        return read_refbank(trials, choices, messages, files.get(CONDITIONS), as_written)
    if released := [file for file in files.values() if file.suffix.lower() == ".json"]:
        return [trial for file in released for trial in _read_file(file)]
    raise SignalryError(
        f"{folder} holds neither refbank's tables ({', '.join(TABLES)}), CoGen's .json files "
        f"nor {_PLAYED}"
    )


def _read_file(path: Path) -> list[Trial]:
    if path.stat().st_size > LARGEST_FILE:
        raise SignalryError(f"{path} is larger than {LARGEST_FILE:,} bytes; split it into several")
    head, suffix = _head(path), path.suffix.lower()
    is_export = "speaker_board" in head
    if suffix == ".jsonl" or (is_export and head.startswith("{")):
        return read_json_lines(path)
    if is_export:
        return read_csv(path)
    if suffix in (".csv", ".tsv"):
        raise SignalryError(
            f"{path} is one table, and not a Signalry export in UTF-8; for refbank, name the "
            f"folder of {', '.join(TABLES)}"
        )
    return read_cogen(path)


def _files(folder: Path) -> dict[str, Path]:
    visible = (file for file in sorted(folder.iterdir()) if not file.name.startswith("."))
    return {file.name.lower(): file for file in visible if file.is_file()}


def _is_cogen(file: Path) -> bool:
    return file.suffix.lower() == ".json" and '"speaker_context"' in _head(file)


def _head(file: Path) -> str:
    with file.open("rb") as content:
        return column_key(content.read(_HEAD).decode("utf-8-sig", "replace"))
