"""CSV and its kin, as people, spreadsheets and R save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from signalry.core import SignalryError
from signalry.formats.tables import text
from signalry.formats.tables.grid import grid_table, too_many_cells
from signalry.formats.tables.header import (
    HEADER_WITHIN,
    SAMPLE,
    Grid,
    NoHeaderError,
    Wanted,
    find_header,
    find_separator,
)
from signalry.formats.tables.table import CHUNK_CELLS, Table, TableOptions
from signalry.records.analysis import FileReading

if TYPE_CHECKING:
    from pandas import DataFrame

SEPARATORS = ",;\t|"

_SPARE = 4  # empty cells that a row may have beyond the widest of the first rows
_ALL_QUOTED = re.compile(r'"[^"]*"(?:([,;\t| ])"[^"]*")+\s*')  # as R writes a header
_JOINED = (
    "were read as one row, since a quote opens on the first and closes on the last. If they are "
    "separate rows, remove such quotes, or double them and put their cells in quotes."
)
_NUMBERING = re.compile(r"(?i)(.*[ _])?(id|index|row|n|no|num|number|item|trial|game)")


def open_delimited(path: Path, options: TableOptions | None, wanted: Wanted) -> Table:
    with closing(text.lines(path, options)) as lines:
        head = list(islice(lines, SAMPLE))
    grids = {s: [_cells(line, s) for line in head[:HEADER_WITHIN]] for s in SEPARATORS + " "}
    if no_header := bool(options and options.no_header):
        # NumPy writes a header as a comment.
        body = next((n for n, line in enumerate(head) if not line.startswith("# ")), 0)
        least = max((int(name) for name in wanted.required if name.isdecimal()), default=1)
        separator = find_separator(str(path), {s: g[body:] for s, g in grids.items()}, least)
    else:
        separator, index = _header(str(path), head, grids, wanted)
        body = index + 1
    sample = _rows(head[body:], separator)[: -1 if len(head) == SAMPLE else None]
    reading = FileReading(format="csv", encoding=text.encoding(options), separator=separator)
    if no_header:
        above: Grid = []
        header = [str(n + 1) for n in range(max(map(len, sample), default=1))]
    else:
        above, header, reading.header = grids[separator][:index], grids[separator][index], body
        if _has_row_names(path, head[index], header, sample, separator):
            header, reading.row_names = ["", *header], True
    width = max(map(len, [header, *sample])) + _SPARE

    def note_joined(places: Sequence[int], lines: list[str]) -> None:
        """Two stray quotes are valid CSV, but the lines from one to the other look like rows."""
        for start, end in pairwise([*places, places[0] + len(lines)]):
            own = filter(str.strip, lines[start - places[0] : end - places[0]])
            if end - start > 1 and all(line.count(separator) >= len(header) - 1 for line in own):
                if not any(_JOINED in note for note in table.notes):
                    table.notes.append(f"Lines {start} to {end - 1} {_JOINED}")
                return

    def frames() -> Iterator[tuple[Sequence[int], "DataFrame"]]:
        import pandas as pd

        with closing(text.lines(path, options)) as lines:
            source, first = _Source(islice(lines, body, None), separator), body
            try:
                # The faster C engine cannot tell a short row from empty cells, and takes
                # misplaced quotes in silence.
                for frame in pd.read_csv(
                    source,
                    engine="python",
                    sep=separator,
                    header=None,
                    names=range(width),
                    dtype=object,
                    na_filter=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    chunksize=max(CHUNK_CELLS // width, 100),
                ):
                    places = _places(frame, first, len(source.taken))
                    if len(places) < len(source.taken):
                        note_joined(places, source.taken)
                    yield places, frame
                    first += len(source.taken)
                    source.taken.clear()
            except (pd.errors.ParserError, csv.Error) as error:
                raise _located(table, source.taken, first, len(header), width) from error

    table = grid_table(str(path), reading, above, header, sample, frames, wanted)
    return table


class _Source(io.TextIOBase):
    """Hands lines to pandas, and keeps those of the chunk, since pandas does not count lines."""

    def __init__(self, lines: Iterator[str], separator: str) -> None:
        # The first line stands for the header. Were it a wide row, pandas would make an index.
        self._lines, self._next = lines, separator + "\n"
        edge = re.escape(separator)
        self._quoted_na = re.compile(rf'((?:^|{edge}) *"NA)(?="(?:{edge}|$))')
        self.taken: list[str] = []

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        if line := self._next:
            self._next = next(self._lines, "")
            self.taken.append(line)
        # pandas drops quotes, so a quoted NA gets a space to tell it from R's missing value.
        return self._quoted_na.sub(r"\1 ", line) if '"NA"' in line else line


def _places(frame: "DataFrame", first: int, lines: int) -> Sequence[int]:
    if lines == len(frame):
        return range(first, first + lines)
    spans = (1 + "".join(filter(None, row)).count("\n") for row in frame.to_numpy().tolist())
    return list(accumulate(spans, initial=first))[:-1]


def _located(table: Table, lines: list[str], first: int, columns: int, width: int) -> SignalryError:
    """The fault that stopped pandas, with the line on which its row starts."""
    separator, line = str(table.reading.separator), first
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    cause = "the row cannot be read"
    try:
        for cells in reader:
            if len(cells) > width:
                return too_many_cells(table, line, len(cells), columns)
            line = first + reader.line_num
    except csv.Error as error:
        cause = str(error)
    return SignalryError(
        f"{table.at(line)}: {cause}; check that this row's quotes are closed, and that a quote "
        'inside a cell is doubled (in R, write with qmethod = "double")'
    )


def _header(
    name: str, head: list[str], grids: dict[str, list[list[str]]], wanted: Wanted
) -> tuple[str, int]:
    """Spaces separate cells only as a last resort, since titles and messages have them too."""
    if quoted := _ALL_QUOTED.fullmatch(head[0]):
        cells = grids[quoted[1]][0]
        is_title = any(wanted.found(row) > wanted.found(cells) for row in grids[quoted[1]])
        if not (wanted.missing(cells) or is_title):
            return quoted[1], 0
    try:
        return find_header(name, {s: grids[s] for s in SEPARATORS}, wanted)
    except NoHeaderError:
        spaced = grids[" "][0]
        if wanted.found(spaced) > 1 and not wanted.missing(spaced) and spaced[0] != "#":
            return " ", 0
        if quoted:
            return find_header(name, {quoted[1]: grids[quoted[1]]}, wanted)
        raise


def _has_row_names(path: Path, line: str, header: list[str], rows: Grid, separator: str) -> bool:
    """Whether the header is one cell short, as R's `write.table` leaves it."""
    rows = [row for row in rows if any(row)]
    names = [row[0] for row in rows]
    if 2 * sum(len(row) == len(header) + 1 for row in rows) <= len(rows):
        return False
    if len(set(names)) < len(names) or not all(names):
        return False
    quoted, numbered = line.startswith('"'), all(map(str.isdecimal, names))
    if any(any(row[len(header) :]) for row in rows):
        # Otherwise the extra cell may be part of a message like 1,2.
        return quoted or separator == "\t" or (separator == " " and numbered)
    # Either the last column is empty, or each row ends with a separator.
    if not numbered or names[0] != "1" or _NUMBERING.fullmatch(header[0]):
        return False
    if not quoted and separator == "\t":
        raise SignalryError(
            f"{path}: the rows have one cell more than the header, so {header[0]!r:.60} may name "
            "the first cell or the second; give every column a name, or remove the rows' last tabs"
        )
    return quoted


def _cells(line: str, separator: str) -> list[str]:
    return next(iter(_rows([line], separator)), [])


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    rows = []
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            rows.append([cell.strip() for cell in row])
    except csv.Error:  # a cell is too long, which is reported if this separator is the file's
        pass
    return rows
