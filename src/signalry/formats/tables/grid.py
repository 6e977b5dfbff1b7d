"""Finds the header among rows of cells, from text or a workbook, and names their columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress, pairwise
from math import prod
from typing import Any, NamedTuple

from signalry.core import SignalryError
from signalry.formats.tables.table import NA, Batches, Table, column_key
from signalry.records.analysis import FileReading

RowBatches = Iterable[tuple[Sequence[int], list[list[Any]]]]  # the rows' places, and the rows

_FENCE = re.compile(r"(```+|~~~+)\w*")  # around a table that was copied from Markdown
_RULE = re.compile(r":?---+:?")  # below such a table's header

HEADER_WITHIN = 50  # rows
SAMPLE = 250  # rows

Grid = Sequence[Sequence[str]]  # the first rows' stripped cells

_PLAUSIBLE = 0.1  # the chance of a row like the header, above which it may be one
_NUMBERS = re.compile(r"[\[(]?[-+.]?\d[-+.,\d\seE]*[\])]?")


class NoHeaderError(SignalryError):
    """No row names the columns that are needed."""


class Wanted(NamedTuple):
    """What a header is known by."""

    required: Sequence[str] = ()
    usual: Sequence[str] = ()  # names that only a header would hold
    needs_usual: bool = False  # whether one of those is required too

    def found(self, cells: Sequence[str]) -> int:
        keys = set(map(column_key, cells))
        return len(keys & set(map(column_key, self.required))) + (not keys.isdisjoint(self.usual))

    def missing(self, cells: Sequence[str]) -> list[str]:
        keys = set(map(column_key, cells))
        usual = self.usual[:1] if self.needs_usual and keys.isdisjoint(self.usual) else ()
        return [*usual, *(name for name in self.required if column_key(name) not in keys)]


def find_header(name: str, grids: Mapping[str, Grid], wanted: Wanted) -> tuple[str, int]:
    """The separator, and the index of the first row that has the wanted names.

    `grids` holds the rows as each possible separator splits them.
    """
    closest: Sequence[str] = []

    def fit(cells: Sequence[str]) -> tuple[int, int]:
        return wanted.found(cells), sum(map(bool, cells))

    def names_all(cells: Sequence[str]) -> bool:
        return bool(wanted.found(cells)) and not wanted.missing(cells)

    def is_header(cells: Sequence[str], index: int, grid: Grid) -> bool:
        if cells[1:] and not any(cells[1:]):  # a title like Messages, which Excel pads with commas
            return not any(names_all(row) and any(row[1:]) for row in grid[index + 1 :])
        # Where any header will do, a usual name such as "file" may be a value in a later row.
        return bool(wanted.missing(())) or not (index and _data_like(cells, grid))

    for index, splits in enumerate(zip(*grids.values(), strict=True)):
        cells = max(splits, key=fit)
        separator = list(grids)[splits.index(cells)]
        if names_all(cells) and is_header(cells, index, grids[separator]):
            return separator, index
        closest = max(closest, cells, key=fit)
    if not any(closest):
        raise SignalryError(f"{name} is empty; it should hold a table")
    if missing := wanted.missing(closest):
        raise NoHeaderError(
            f"{name} has no column {', '.join(map(repr, missing))}; its header seems to be "
            f"{', '.join(filter(None, map(column_key, closest)))!r:.300}"
        )
    # The first row of the usual width, without its first cell, since an index column has no name.
    widths = {s: [sum(map(bool, row[1:])) for row in grid] for s, grid in grids.items()}
    counts = Counter((s, width) for s in widths for width in widths[s] if width)
    if not counts:
        raise SignalryError(f"{name} needs a header with two columns or more, such as name,colour")
    separator, usual = max(counts, key=lambda one: (counts[one], one[0] != ","))
    return separator, next(n for n, width in enumerate(widths[separator]) if width >= usual)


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
    questions = _qualtrics_rows(header, sample) if reading.header else 0

    def is_row(cells: list[Any], place: int) -> bool:
        texts = [str(cell).strip() for cell in cells]
        if any(texts[width:]):
            raise SignalryError(
                f"{table.at(place)}: {len(texts)} cells under {width} columns; put quotes around a "
                f"cell that holds {reading.separator!r}, or give every column a name (in R, write "
                "with row.names = FALSE)"
            )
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
    if like := _data_like(header, below):
        table.doubt = (
            f"{place} looks like data and not a header, since it holds "
            f"{', '.join(map(repr, like[:3])):.100}; if the file has no header, add --no-header"
        )
    elif not wanted.found(header) and _could_be_row(header, below):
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


def _column(rows: list[list[Any]], index: int) -> list[Any]:
    cells = [row[index] for row in rows]
    return [NA if c == "NA" else c.strip() if type(c) is str else c for c in cells]


def _data_like(header: Sequence[str], rows: Grid) -> list[str]:
    """The header's cells that are numbers or come again below, if half of them are or do."""
    numbers = [int(cell) for cell in header if cell.isdecimal() and len(cell) < 10]
    counted = len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(numbers))  # as pandas does
    below = {one for row in rows if row != header for one in enumerate(row)}
    found = [
        cell
        for place, cell in enumerate(header)
        if cell and not (counted and cell.isdecimal())
        if _NUMBERS.fullmatch(cell) or (place, cell) in below
    ]
    return found if 2 * len(found) >= sum(map(bool, header)) else []


def _could_be_row(header: Sequence[str], rows: Grid) -> bool:
    """Whether a header that `data_like` lets pass would still be no surprise among the rows."""
    rows = [row for row in rows if len(row) >= len(header) and any(row) and row != header]
    if not (rows and all(header)) or all(map(str.isdecimal, header)):
        return False
    chances = []
    for cell, column in zip(header, zip(*rows, strict=False), strict=False):
        if cell in column:
            return True
        is_name = all(map(_NUMBERS.fullmatch, column)) and not _NUMBERS.fullmatch(cell)
        # Good and Turing: a new value is as likely as those that occur once are common.
        chances.append(0 if is_name else list(Counter(column).values()).count(1) / len(column))
    return prod(chances) > _PLAUSIBLE


def _qualtrics_rows(header: Sequence[str], rows: Grid) -> int:
    """How many rows below the header are Qualtrics' questions, and in text its import ids."""
    for count, row in enumerate(rows[:2], 1):
        if any(cell.startswith('{"ImportId":') for cell in row):
            return count
    pairs = set(zip(header, rows[0] if rows else (), strict=False))
    return int(not pairs.isdisjoint({("StartDate", "Start Date"), ("ResponseId", "Response ID")}))
