"""CSV and its kin, as people, spreadsheets and R save them."""

import csv
import re
from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import accumulate, chain, islice
from pathlib import Path

from signalry.core import SignalryError
from signalry.formats.tables import text
from signalry.formats.tables.grid import RowBatches, grid_table
from signalry.formats.tables.header import (
    HEADER_WITHIN,
    SAMPLE,
    Grid,
    NoHeaderError,
    Wanted,
    find_header,
    find_separator,
)
from signalry.formats.tables.table import Table, TableOptions
from signalry.records.analysis import FileReading

SEPARATORS = ",;\t|"
BATCH = 256  # rows

_ALL_QUOTED = re.compile(r'"[^"]*"(?:([,;\t| ])"[^"]*")+\s*')  # as R writes a header
_JOINED = (
    "were read as one row, since a quote opens on the first and closes on the last. If they are "
    "separate rows, remove such quotes, or double them and put their cells in quotes."
)
_NUMBERING = re.compile(r"(?i)(.*[ _])?(id|index|row|n|no|num|number|item|trial|game)")


def open_delimited(path: Path, options: TableOptions | None, wanted: Wanted) -> Table:
    head = list(islice(text.lines(path, options), SAMPLE))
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

    def rows() -> RowBatches:
        lines = _with_quoted_na_spaced(text.blocks(path, options), separator)
        # pandas' C engine takes a short row for empty cells, reads "a"b as ab and "NA" as missing,
        # and counts no lines. Its Python engine calls this reader, in ten times the time.
        reader = csv.reader(
            islice(lines, body, None), delimiter=separator, skipinitialspace=True, strict=True
        )
        while True:
            first = body + reader.line_num + 1
            batch: list[list[str]] = []
            try:
                batch.extend(islice(reader, BATCH))
            except csv.Error as error:
                raise SignalryError(
                    f"{table.at(_starts(batch, first)[-1])}: {error}; check that this row's quotes "
                    "are closed, and that a quote inside a cell is doubled (in R, write with "
                    'qmethod = "double")'
                ) from None
            if not batch:
                return
            places: Sequence[int] = range(first, body + reader.line_num + 1)
            if len(places) > len(batch):
                places = _starts(batch, first)[:-1]
                _note_joined(table, places, batch, separator, len(header))
            yield places, batch

    table = grid_table(str(path), reading, above, header, sample, rows, wanted)
    return table


def _with_quoted_na_spaced(blocks: Iterator[str], separator: str) -> Iterator[str]:
    """The lines. A reader drops quotes, so "NA" gets a space to tell it from R's missing value."""
    edge = re.escape(separator)
    quoted = re.compile(rf'((?:^|{edge}) *"NA)(?="(?:{edge}|$))', re.MULTILINE)
    spaced = (quoted.sub(r"\1 ", block) if '"NA"' in block else block for block in blocks)
    return chain.from_iterable(map(StringIO, spaced))


def _starts(rows: Grid, first: int) -> list[int]:
    """The line on which each row starts, and then the next row's."""
    return list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=first))


def _note_joined(
    table: Table, places: Sequence[int], rows: Grid, separator: str, width: int
) -> None:
    """Two stray quotes are valid CSV, but the lines from one to the other look like rows."""
    for start, row in zip(places, rows, strict=True):
        lines = separator.join(row).split("\n")
        own = [lines[0], *filter(str.strip, lines[1:-1]), lines[-1]]
        if len(lines) > 1 and all(line.count(separator) >= width - 1 for line in own):
            if not any(_JOINED in note for note in table.notes):
                table.notes.append(f"Lines {start} to {start + len(lines) - 1} {_JOINED}")
            return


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
