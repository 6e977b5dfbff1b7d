"""Turns rows of cells, from text or a workbook, into named columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

from signalry.core import SignalryError
from signalry.formats.tables.header import Grid, Wanted, could_be_row, data_like, qualtrics_rows
from signalry.formats.tables.table import NA, Batches, Table, column_key
from signalry.records.analysis import FileReading

RowBatches = Iterable[tuple[Sequence[int], list[list[Any]]]]  # the rows' places, and the rows

_FENCE = re.compile(r"(```+|~~~+)\w*")  # around a table that was copied from Markdown
_RULE = re.compile(r":?---+:?")  # below such a table's header


def grid_table(
    name: str,
    reading: FileReading,
    above: Grid,
    header: Sequence[str],
    sample: Grid,
    body: Callable[[], RowBatches],
    wanted: Wanted,
) -> Table:
    """`body` gives the rows below the header, and `sample` is the first of those."""
    keys, width = list(map(column_key, header)), len(header)
    fenced = any(row and _FENCE.fullmatch(row[0]) for row in above)
    # Only a header that is surely one can be told from the data where it comes again.
    repeatable = reading.header and width > 1 and not header[0].isdecimal() and wanted.found(header)
    names = {cell.casefold() for cell in header}
    questions = qualtrics_rows(header, sample) if reading.header else 0

    def is_row(cells: list[Any], place: int) -> bool:
        texts = [str(cell).strip() for cell in cells]
        if any(texts[width:]):
            raise _too_many_cells(table, place, len(texts), width)
        if not any(texts):
            # In a table of one column, "" is how an empty cell is told from a blank line.
            return len(texts) == width == 1
        again = list(map(column_key, texts[:width]))
        if reading.header and again == keys:
            fate = "skipped" if repeatable else "read as a row"
            note = f"The header comes again among the rows, and was {fate} there."
            if note not in table.notes:
                table.notes.append(note)
            return not repeatable
        if repeatable and sorted(again) == sorted(keys):
            raise SignalryError(
                f"{table.at(place)}: the header comes again with its columns in another order; "
                "give all rows the same order"
            )
        if width > 1 and place - 1 == reading.header:
            return not all(map(_RULE.fullmatch, filter(None, texts)))
        return not (fenced and len(texts) == 1 and _FENCE.fullmatch(texts[0]))

    def batches(columns: Sequence[str]) -> Batches:
        for number, (places, rows) in enumerate(body()):
            if number == 0:
                places, rows = places[questions:], rows[questions:]
            # Nearly every row is seen to be a plain one by its width and its first cell.
            firsts = {row[0]: str(row[0]).strip().casefold() for row in rows if row}.items()
            odd = {cell for cell, text in firsts if text[:1] in "`~-:" or text in names}
            if odd or set(map(len, rows)) != {width}:
                kept = [
                    (len(row) == width and row[0] not in odd) or is_row(row, place)
                    for place, row in zip(places, rows, strict=True)
                ]
                places = list(compress(places, kept))
                rows = [row + [None] * (width - len(row)) for row in compress(rows, kept)]
            yield places, [_column(rows, keys.index(key)) for key in columns]

    place = "row" if reading.sheet else "line"
    table = Table(name, reading, list(filter(None, keys)), batches, place)
    if reading.header:
        _check_header(table, reading.header, above, header, sample[questions:], wanted)
    if questions:
        table.notes.append(f"Rows that Qualtrics adds below the header were skipped: {questions}.")
    return table


def _check_header(
    table: Table, number: int, above: Grid, header: Sequence[str], below: Grid, wanted: Wanted
) -> None:
    place = f"{table.place} {number}"
    if like := data_like(header, below):
        table.doubt = (
            f"{place} looks like data and not a header, since it holds "
            f"{', '.join(map(repr, like[:3])):.100}; if the file has no header, add --no-header"
        )
    elif not wanted.found(header) and could_be_row(header, below):
        table.notes.append(
            f"{place.title()} was read as the header, though it could be a row. If it is one, add "
            "--no-header; if not, a column called name ends this doubt."
        )
    if twice := [key for key, count in Counter(table.columns).items() if count > 1]:
        cause = table.doubt or f"two columns are named {twice[0]!r}; rename one"
        raise SignalryError(f"{table.at(number)}: {cause}")
    if rows := sum(sum(map(bool, row)) >= len(table.columns) > 1 for row in above):
        table.notes.append(
            f"The header is on {place}. What is above it was skipped, though {rows} of those "
            f"{table.place}s could be rows."
        )


def _too_many_cells(table: Table, place: int, cells: int, columns: int) -> SignalryError:
    fix = f"put quotes around a cell that holds {table.reading.separator!r}"
    if cells == columns + 1:
        fix += ", or give every column a name (in R, write with row.names = FALSE)"
    return SignalryError(f"{table.at(place)}: {cells} cells under {columns} columns; {fix}")


def _column(rows: list[list[Any]], index: int) -> list[Any]:
    cells = [row[index] for row in rows]
    return [NA if c == "NA" else c.strip() if type(c) is str else c for c in cells]
