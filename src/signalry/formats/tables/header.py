"""Finds a table's header and separator in its first rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from signalry.core import SignalryError
from signalry.formats.tables.table import column_key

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
        below = grid[index + 1 : HEADER_WITHIN]
        if cells[1:] and not any(cells[1:]):  # a title like Messages, which Excel pads with commas
            return not any(names_all(row) and any(row[1:]) for row in below)
        # Where any header will do, a usual name such as "file" may be a value in a later row.
        return bool(wanted.missing(())) or not (index and data_like(cells, grid))

    for index, splits in zip(range(HEADER_WITHIN), zip(*grids.values(), strict=True), strict=False):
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
    return _first_of_usual_width(name, grids)


def _first_of_usual_width(name: str, grids: Mapping[str, Grid]) -> tuple[str, int]:
    # The first cell does not count, because an index column has no name.
    widths = {s: [sum(map(bool, row[1:])) for row in grid] for s, grid in grids.items()}
    counts = Counter((s, width) for s in widths for width in widths[s][:HEADER_WITHIN] if width)
    if not counts:
        raise SignalryError(f"{name} needs a header with two columns or more, such as name,colour")
    separator, usual = max(counts, key=lambda one: (counts[one], one[0] != ","))
    return separator, next(n for n, width in enumerate(widths[separator]) if width >= usual)


def find_separator(name: str, grids: Mapping[str, Grid], least: int) -> str:
    """For a file without a header: the one that splits most rows alike, into `least` or more."""
    alike = {}
    for separator, grid in grids.items():
        # A quote that is left in a cell was meant for another separator.
        clean = (row for row in grid if any(row) and not any(c.count('"') % 2 for c in row))
        widths = Counter(len(row) for row in clean if len(row) >= max(least, 2))
        alike[separator] = max(widths.values(), default=0)
    spaces = alike.pop(" ", 0)
    if not (most := max(alike.values())):
        return " " if spaces and least > 1 else "\t"
    best = [separator for separator in alike if alike[separator] == most]
    if len(best) > 1 and "\t" not in best:
        raise SignalryError(
            f"{name} could be separated by {best[0]!r} or by {best[1]!r}; add a header, or save "
            "it with tabs"
        )
    return "\t" if "\t" in best else best[0]


def data_like(header: Sequence[str], rows: Grid) -> list[str]:
    """The header's cells that are numbers or come again below, if half of them are or do."""
    named = [cell for cell in header if cell]
    numbers = [int(cell) for cell in named if cell.isdecimal() and len(cell) < 10]
    counted = len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(numbers))  # as pandas does

    def like() -> Iterator[str]:
        for place, cell in enumerate(header):
            below = (row[place] for row in rows if len(row) > place and row != header)
            if _NUMBERS.fullmatch(cell):
                if not (counted and cell.isdecimal()):
                    yield cell
            elif cell and cell in below:
                yield cell

    found = list(like())
    return found if 2 * len(found) >= len(named) else []


def could_be_row(header: Sequence[str], rows: Grid) -> bool:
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


def qualtrics_rows(header: Sequence[str], rows: Grid) -> int:
    """How many rows below the header are Qualtrics' questions, and in text its import ids."""
    for count, row in enumerate(rows[:2], 1):
        if any(cell.startswith('{"ImportId":') for cell in row):
            return count
    pairs = set(zip(header, rows[0] if rows else (), strict=False))
    return int(not pairs.isdisjoint({("StartDate", "Start Date"), ("ResponseId", "Response ID")}))
