"""Tables in CSV or TSV files, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from signalry.core import SignalryError, reading

SEPARATORS = ",;\t|"
A_TABLE = "a table in UTF-8 (in a spreadsheet, save as CSV UTF-8)"
HEADER_WITHIN = 50  # lines

_FENCE = re.compile(r"(```+|~~~+)\w*")  # around a table that was copied from Markdown


class Row(NamedTuple):
    line: int  # where it starts in the file, from 1
    cells: dict[str, str]  # stripped, under each named column's `column_key`


def column_key(name: str) -> str:
    """A column's name without differences of case, spaces and hyphens.

    >>> column_key(" Trial ID")
    'trial_id'
    """
    return "_".join(name.replace("-", " ").casefold().split())


def read_rows(path: Path, required: Sequence[str], *, absent: str = "") -> Iterator[Row]:
    """The rows that are not empty, below the header.

    The header is the first line that names all of `required` (one column at least), which
    also determines the separator. Lines above it are a title. A short row is filled with `absent`.
    """
    with (
        reading(path, A_TABLE, csv.Error),
        path.open(encoding="utf-8-sig", newline="") as file,
    ):
        header_line, separator, columns, fenced = _find_header(file, required, path)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        line = header_line + 1
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if any(cells[len(columns) :]):
                    raise SignalryError(
                        f"{path}, line {line}: {len(cells)} cells under {len(columns)} columns; "
                        f"put quotes around a cell that holds {separator!r}"
                    )
                if fenced and len(cells) == 1 and _FENCE.fullmatch(cells[0]):
                    cells = []
                # In a table of one column, "" is how an empty cell is told from a blank line.
                if any(cells) or len(cells) == len(columns) == 1:
                    cells += [absent] * (len(columns) - len(cells))
                    named = zip(columns, cells, strict=False)
                    yield Row(line, {column: cell for column, cell in named if column})
                line = header_line + reader.line_num + 1
        except csv.Error as error:
            raise SignalryError(
                f"{path}, line {line}: {error}; check that this row's quotes are closed"
            ) from error


def _find_header(
    file: TextIO, required: Sequence[str], path: Path
) -> tuple[int, str, list[str], bool]:
    """Its line number, separator and column keys, and whether a fence opens above it.

    Leaves `file` on the next line.
    """
    wanted = {column_key(name) for name in required}
    closest: list[str] = []
    fenced = False
    for line, text in enumerate(islice(file, HEADER_WITHIN), 1):
        splits = {separator: _keys(text, separator) for separator in SEPARATORS}
        separator = max(splits, key=lambda tried: _fit(splits[tried], wanted))
        columns = splits[separator]
        if wanted <= set(columns):
            if twice := [key for key, count in Counter(columns).items() if key and count > 1]:
                raise SignalryError(
                    f"{path}, line {line}: two columns are named {twice[0]!r}; rename one"
                )
            return line, separator, columns, fenced
        fenced = fenced or bool(_FENCE.fullmatch(text.strip()))
        closest = max(closest, columns, key=lambda keys: _fit(keys, wanted))
    if not any(closest):
        raise SignalryError(f"{path} is empty; it needs the columns {', '.join(required)}")
    missing = ", ".join(repr(name) for name in required if column_key(name) not in closest)
    found = ", ".join(filter(None, closest))
    raise SignalryError(f"{path} has no column {missing}; its header seems to be {found!r:.300}")


def _keys(text: str, separator: str) -> list[str]:
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [column_key(cell) for cell in cells]


def _fit(keys: list[str], wanted: set[str]) -> tuple[int, int]:
    return len(wanted.intersection(keys)), sum(map(bool, keys))
