"""Reference games that people played, from the formats that they are published in."""

from pathlib import Path

from signalry.core import SignalryError, reading
from signalry.formats.cogen import read_cogen
from signalry.formats.refbank import TABLES, read_refbank
from signalry.records.trial import Trial


def read_games(path: Path) -> list[Trial]:
    """Every trial in a folder of refbank's tables, or in CoGen's JSON (a file or a folder).

    Items keep the ids they were written with.
    """
    with reading(path, "a folder of refbank's tables, or CoGen's JSON"):
        if path.is_dir():
            trials = _read_folder(path)
        elif path.suffix.lower() in (".csv", ".tsv"):
            raise SignalryError(f"{path} is one table; name the folder of {', '.join(TABLES)}")
        else:
            trials = read_cogen(path)
    if not trials:
        raise SignalryError(f"{path} holds no trials")
    return trials


def _read_folder(folder: Path) -> list[Trial]:
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    named = {file.name.lower(): file for file in files}
    if named.keys() & TABLES:
        return read_refbank(*(named.get(table, folder / table) for table in TABLES))
    if released := [file for file in files if file.suffix.lower() == ".json"]:
        return [trial for file in released for trial in read_cogen(file)]
    raise SignalryError(
        f"{folder} holds neither refbank's tables ({', '.join(TABLES)}) nor CoGen's .json files"
    )
