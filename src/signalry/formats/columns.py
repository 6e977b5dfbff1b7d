"""The columns of a table that a language is read from. Equal cells are stored and parsed once."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import getitem
from typing import Any

from signalry.core import SignalryError
from signalry.formats import cells
from signalry.formats.cells import CellError
from signalry.formats.tables import Gap, Table
from signalry.formats.tables.workbook import DATES

MAX_ROWS = 10_000_000


class Columns:
    def __init__(self, table: Table, wanted: Sequence[str]) -> None:
        self._table = table
        self._places = array("I")
        self._codes = {name: array("I") for name in wanted}
        numbers: dict[str, dict[Any, int]] = {name: {} for name in wanted}
        for places, columns in table.chunks(wanted):
            self._places.extend(places)
            if len(self._places) > MAX_ROWS:
                raise SignalryError(
                    f"{table.name} has over {MAX_ROWS:,} rows; analyse a sample of them"
                )
            for name, column in zip(wanted, columns, strict=True):
                self._codes[name].extend(_coded(self._hashable(name, column), numbers[name]))
        if not self._places:
            raise SignalryError(f"{table.name} has no rows; it should hold a message in each")
        self.distinct = {
            name: [cells.frozen(c) if type(c) is str else c for c in numbers[name]]
            for name in wanted
        }

    def place(self, row: int) -> str:
        return f"{self._table.place} {self._places[row]}"

    @property
    def gaps(self) -> int:
        """How many lines between the first row and the last start no row."""
        return self._places[-1] - self._places[0] + 1 - len(self._places)

    def check(self, name: str, *, gaps: bool = False, dates: bool = False) -> None:
        """Refuses the cells that hold no value, or one that a spreadsheet has changed."""
        from_workbook = self._table.reading.sheet is not None
        with self.locating(name):
            for cell in self.distinct[name]:
                if type(cell) is str:
                    if cell[:1] == "#" and cells.SPREADSHEET_ERROR.fullmatch(cell):
                        raise CellError(cell, "is a spreadsheet's error; restore the value")
                elif isinstance(cell, Gap) and not gaps:
                    raise self._gap_error(name, cell)
                elif from_workbook and isinstance(cell, DATES) and not dates:
                    raise CellError(
                        cell, "is a date, which Excel makes of 2-9-4; format the column as text"
                    )

    def join(self, names: Sequence[str], values: Mapping[str, list[Any]]) -> str:
        """Adds a column of tuples, from the values of these columns' distinct cells."""
        name, parts = ", ".join(names), [values[one] for one in names]
        numbers: dict[Any, int] = {}
        rows = zip(*(self._codes[one] for one in names), strict=True)
        self._codes[name] = array("I", (numbers.setdefault(row, len(numbers)) for row in rows))
        self.distinct[name] = [tuple(map(getitem, parts, row)) for row in numbers]
        return name

    def parse(self, name: str, parser: Callable[[Any], Any]) -> list[Any]:
        """The values of the distinct cells."""
        parsed = []
        with self.locating(name):
            for cell in self.distinct[name]:
                try:
                    parsed.append(parser(cell))
                except CellError as error:
                    error.cell = cell  # the fault may be in a part of it
                    raise
        return parsed

    def spread(self, name: str, values: list[Any]) -> list[Any]:
        """Each row's value, from those of the distinct cells."""
        return list(map(values.__getitem__, self._codes[name]))

    @contextmanager
    def locating(self, name: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise SignalryError(f"{self._where(name, error.cell)}, {name}: {error}") from None

    def _where(self, name: str, cell: Any) -> str:
        row = self._codes[name].index(self.distinct[name].index(cell))
        return self._table.at(self._places[row])

    def _gap_error(self, name: str, gap: Gap) -> SignalryError:
        if gap is Gap.ABSENT:  # whereas an empty cell is an empty message
            return SignalryError(
                f"{self._where(name, gap)}: the row has too few cells, and no {name}; complete it "
                "or remove it"
            )
        marks = "NA or an error value" if self._table.reading.sheet else "NA"
        return SignalryError(
            f"{self._where(name, gap)}, {name}: {marks} marks a missing value; fill it in or "
            'remove the row. If it is text, write it in quotes in a CSV file, as "NA"'
        )

    def _hashable(self, name: str, column: list[Any]) -> Iterator[Any]:
        for row, cell in enumerate(column, len(self._codes[name])):
            try:
                yield cell if type(cell) is str else cells.frozen(cell)
            except CellError as error:
                where = self._table.at(self._places[row])
                raise SignalryError(f"{where}, {name}: {error}") from None


def _coded(column: Iterable[Any], numbers: dict[Any, int]) -> list[int]:
    return [numbers.setdefault(cell, len(numbers)) for cell in column]
