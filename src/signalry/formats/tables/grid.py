"""Turns rows of cells, as pandas reads them from text or a workbook, into named columns."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from signalry.core import SignalryError
from signalry.formats.tables.header import Grid, Wanted, could_be_row, data_like, qualtrics_rows
from signalry.formats.tables.table import Chunk, Gap, Table, column_key
from signalry.records.analysis import FileReading

if TYPE_CHECKING:
    from pandas import DataFrame

Frames = Callable[[], Iterator[tuple[Sequence[int], "DataFrame"]]]  # with each row's place

_FENCE = re.compile(r"(```+|~~~+)\w*")  # around a table that was copied from Markdown
_RULE = re.compile(r":?---+:?")  # below such a table's header
_GAPS = {"NA": Gap.NA, None: Gap.ABSENT}


def grid_table(
    name: str,
    reading: FileReading,
    above: Grid,
    header: Sequence[str],
    sample: Grid,
    frames: Frames,
    wanted: Wanted,
) -> Table:
    """`sample` is the first rows of `frames`, which are those below the header."""
    keys = list(map(column_key, header))
    fenced = any(row and _FENCE.fullmatch(row[0]) for row in above)
    # Only a header that is surely one can be told from the data where it comes again.
    repeatable = bool(reading.header) and len(keys) > 1 and not header[0].isdecimal()
    repeatable &= bool(wanted.found(header))
    names = {cell.casefold() for cell in header} if reading.header else set()
    fate = "skipped" if repeatable else "read as a row"
    extra = qualtrics_rows(header, sample) if reading.header else 0
    sample = sample[extra:]

    def is_row(cells: list[Any], place: int) -> bool:
        texts = [str(cell).strip() for cell in cells if cell is not None]
        if any(texts[len(keys) :]):
            raise too_many_cells(table, place, len(texts), len(keys))
        if not any(texts):
            # In a table of one column, "" is how an empty cell is told from a blank line.
            return len(texts) == len(keys) == 1
        again = list(map(column_key, texts[: len(keys)]))
        if reading.header and again == keys:
            note = f"The header comes again among the rows, and was {fate} there."
            table.notes += [note] * (note not in table.notes)
            return not repeatable
        if repeatable and sorted(again) == sorted(keys):
            raise SignalryError(
                f"{table.at(place)}: the header comes again with its columns in another order; "
                "give all rows the same order"
            )
        if len(keys) > 1 and place - 1 == reading.header:
            return not all(map(_RULE.fullmatch, filter(None, texts)))
        return not (fenced and len(texts) == 1 and _FENCE.fullmatch(texts[0]))

    def chunks(columns: Sequence[str]) -> Iterator[Chunk]:
        for number, (places, frame) in enumerate(frames()):
            if extra and not number:
                start = bisect(places, reading.header or 0) + extra
                places, frame = places[start:], frame.iloc[start:]
            cells = frame.to_numpy()
            # Nearly every row is seen to be a plain one by its first cell and its width.
            odd = frame.iloc[:, len(keys) :].notna().any(axis=1).tolist()
            firsts = (str(cell or "").strip() for cell in cells[:, 0].tolist())
            kept = [
                row
                for row, first in enumerate(firsts)
                if not (odd[row] or first[:1] in "`~-:" or first.casefold() in names)
                or is_row(cells[row].tolist(), places[row])
            ]
            if len(kept) < len(cells):
                cells, places = cells[kept], [places[row] for row in kept]
            yield Chunk(places, [_cleaned(cells[:, keys.index(key)].tolist()) for key in columns])

    place = "row" if reading.sheet else "line"
    table = Table(name, reading, list(filter(None, keys)), chunks, place)
    if not reading.header:
        return table
    if like := data_like(header, sample):
        table.doubt = (
            f"{place} {reading.header} looks like data and not a header, since it holds "
            f"{', '.join(map(repr, like[:3])):.100}; if the file has no header, add --no-header"
        )
    elif not wanted.found(header) and could_be_row(header, sample):
        table.notes.append(
            f"{place.title()} {reading.header} was read as the header, though it could be a row. "
            "If it is one, add --no-header; if not, a column called name ends this doubt."
        )
    if extra:
        table.notes.append(f"Rows that Qualtrics adds below the header were skipped: {extra}.")
    if twice := [key for key, count in Counter(table.columns).items() if count > 1]:
        cause = table.doubt or f"two columns are named {twice[0]!r}; rename one"
        raise SignalryError(f"{table.at(reading.header)}: {cause}")
    if rows := sum(sum(map(bool, row)) >= len(table.columns) > 1 for row in above):
        table.notes.append(
            f"The header is on {place} {reading.header}. What is above it was skipped, though "
            f"{rows} of those {place}s could be rows."
        )
    return table


def too_many_cells(table: Table, place: int, cells: int, columns: int) -> SignalryError:
    mend = f"put quotes around a cell that holds {table.reading.separator!r}"
    if cells == columns + 1:
        mend += ", or give every column a name (in R, write with row.names = FALSE)"
    return SignalryError(f"{table.at(place)}: {cells} cells under {columns} columns; {mend}")


def _cleaned(cells: list[Any]) -> list[Any]:
    return [c.strip() if type(c) is str and c != "NA" else _GAPS.get(c, c) for c in cells]
