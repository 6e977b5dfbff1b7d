"""An open table, whatever file it came from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from signalry.core import Settings
from signalry.core.spreadsheet import as_list
from signalry.records.analysis import FileReading

CHUNK_CELLS = 50_000  # about as many are held at once


class TableOptions(Settings):
    """What a file cannot say of itself."""

    encoding: str | None = None
    no_header: bool = False
    sheet: str | None = None


class Gap(Enum):
    """A cell without a value, which is not the same as empty text."""

    NA = "NA"  # R's mark, without quotes, or a workbook's error value
    ABSENT = ""  # the row ends before this column


class Chunk(NamedTuple):
    places: Sequence[int]  # where each row starts in its file, from 1
    columns: list[list[Any]]


class Row(NamedTuple):
    line: int  # where it starts in the file, from 1
    cells: dict[str, str]  # stripped, under each named column's `column_key`
    missing: Sequence[str] = ()  # the columns whose NA is `Gap.NA`, and not text


@dataclass
class Table:
    name: str  # for messages
    reading: FileReading
    columns: list[str]  # each is a `column_key`
    chunks: Callable[[Sequence[str]], Iterator[Chunk]]  # of the given columns, without empty rows
    place: str = "line"
    notes: list[str] = field(default_factory=list)  # complete once the rows have been read
    doubt: str | None = None  # why its header may be a row of data

    def at(self, place: int) -> str:
        return f"{self.name}, {self.place} {place}"

    def rows(self) -> Iterator[Row]:
        """Every cell as text. A short row is filled with empty cells."""
        for places, columns in self.chunks(self.columns):
            missing = defaultdict(list)
            for name, column in zip(self.columns, columns, strict=True):
                for row in (row for row, cell in enumerate(column) if type(cell) is not str):
                    if column[row] is Gap.NA:
                        missing[row].append(name)
                    column[row] = _text(column[row])
            for row, cells in enumerate(zip(*columns, strict=True)):
                named = dict(zip(self.columns, cells, strict=True))
                yield Row(places[row], named, missing.get(row, ()))


def column_key(name: str) -> str:
    """A column's name without differences of case, spaces and hyphens.

    >>> column_key(" Trial ID")
    'trial_id'
    """
    return "_".join(name.replace("-", " ").casefold().split())


def _text(cell: Any) -> str:
    if isinstance(cell, Gap):
        return cell.value
    if isinstance(cell, list):
        return as_list(cell)
    return "" if cell is None else str(cell)
