"""Excel's workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError  # noqa: N812

from signalry.core import SignalryError, reading
from signalry.formats.tables.grid import grid_table
from signalry.formats.tables.header import SAMPLE, NoHeaderError, Wanted, find_header
from signalry.formats.tables.table import Table, TableOptions
from signalry.records.analysis import FileReading

if TYPE_CHECKING:
    from pandas import ExcelFile

SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED = 10**9  # bytes
DATES = (date, time, timedelta)


def sheet_names(path: Path) -> list[str]:
    with _opened(path) as book:
        return list(map(str, book.sheet_names))


def open_workbook(path: Path, options: TableOptions, wanted: Wanted) -> Table:
    """The sheet that is named, or else the first that is not empty."""
    with _opened(path) as book:
        sheets = [s for s in map(str, book.sheet_names) if not _cells(book, s, SAMPLE).empty]
        listed = f"{', '.join(sheets)!r:.300}"
        if not sheets:
            raise SignalryError(f"{path} is empty; it should hold a table")
        named = (s for s in sheets if s.casefold() == (options.sheet or s).casefold())
        if (sheet := next(named, None)) is None:
            raise SignalryError(
                f"{path} has no sheet {options.sheet!r:.60} with cells in it; it has {listed}"
            )
        rows = [list(map(_cell, row)) for row in _cells(book, sheet).to_numpy().tolist()]
    name, unread = f"{path}, sheet {sheet!r}", len(sheets) > 1 and not options.sheet
    head = [[str(cell).strip() for cell in row] for row in rows[:SAMPLE]]
    if options.no_header:
        body, header = 0, [str(n + 1) for n in range(len(head[0]))]
    else:
        try:
            body = find_header(name, {"": head}, wanted)[1] + 1
        except NoHeaderError as error:
            others = f"; --sheet chooses among {listed}" if unread else ""
            raise NoHeaderError(f"{error}{others}") from None
        header = head[body - 1]
    how = FileReading(format="excel", sheet=sheet, header=body or None)
    above, below = head[: max(body - 1, 0)], [(range(body + 1, len(rows) + 1), rows[body:])]
    table = grid_table(name, how, above, header, head[body:], lambda: below, wanted)
    if unread:
        table.notes.append(f"Only the sheet {sheet!r} was read; --sheet chooses among {listed}.")
    return table


@contextmanager
def _opened(path: Path) -> Iterator["ExcelFile"]:
    import pandas as pd

    with (
        reading(path, "an Excel workbook", BadZipFile, ZlibError, SyntaxError, IndexError),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise SignalryError(f"{path} unpacks to over 1 GB; save the sheet as CSV UTF-8")
        with pd.ExcelFile(path, engine="openpyxl") as book:
            yield book


def _cells(book: "ExcelFile", sheet: str, rows: int | None = None) -> Any:
    import pandas as pd

    return pd.read_excel(book, sheet, header=None, nrows=rows, dtype=object, na_filter=False)


def _cell(value: Any) -> Any:
    """As a CSV file would have it. A date stays one, as Excel may have made it from 2-9-4."""
    if isinstance(value, DATES):
        return value
    return "NA" if value != value else str(value)  # pandas gives NaN for an error value
