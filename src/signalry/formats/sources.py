"""Opens a source of messages (a table, what EGG prints, plain text or rows), and holds it."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import chain, compress, count, dropwhile, islice
from math import isnan
from operator import getitem
from pathlib import Path
from typing import Any

from signalry.core import SignalryError
from signalry.core.spreadsheet import from_text
from signalry.formats import cells
from signalry.formats.cells import CellError
from signalry.formats.tables import (
    NA,
    NoHeaderError,
    Table,
    TableOptions,
    column_key,
    is_text,
    open_table,
)
from signalry.formats.tables import text as texts
from signalry.formats.tables.grid import HEADER_WITHIN
from signalry.formats.tables.keyed import (
    JSON_SUFFIXES,
    frame_table,
    is_json_lines,
    json_lines,
    keyed_table,
    messages_only,
)
from signalry.formats.tables.spreadsheets import DATES, SEPARATORS
from signalry.formats.tables.table import Batches
from signalry.records.analysis import FileReading
from signalry.records.trial import FORMAT, Trial

MESSAGE_COLUMNS = ("message", "messages", "msg", "word", "utterance", "lang")

_OURS = f'"{FORMAT.stamp["format"]}"'
_NAME_THEM = (
    "name the column of messages with --message, and those of meanings with --meaning. Without a "
    "header, add --no-header and number them from 1"
)
_ROW_KINDS = "a dict, a (message, meaning) pair or a Trial"
_ROW_A_LINE = ("csv", "jsonl", "sample", "xferbench", "text")
# How each of EGG's games prints a row.
_EGG_ROWS = {
    "target -> candidates -> message -> choice (label=k)": re.compile(
        r"(?P<target>[^>]+) -> (?P<candidates>[^>]+) -> (?P<message>[^>]*) -> "
        r"(?P<choice>[^>(]+) \(label=(?P<label>\d+)\)"
    ),
    "input: 0 -> message: 2,1,0 -> output: 0": re.compile(
        r"input: (?P<input>[^>]+) -> message: (?P<message>[^>]*) -> output: (?P<output>[^>]+)"
    ),
}
_EGG_LOG = re.compile(r'Namespace\(|Unique |Messag|Accuracy|Mean accuracy|\{"(loss|powerlaw|unif)"')

MAX_ROWS = 10_000_000

_MISSING = float("nan")  # stands for `NA`, which as a key would equal the text "NA"


def open_source(
    path: Path, options: TableOptions, message: Sequence[str], others: Sequence[str]
) -> Table:
    """`message` and `others` are the columns that the user named, which help to find a header."""
    table = _open_file(path, options, message, others)
    # Lines are counted in a tenth of the time that rows are read in.
    most = MAX_ROWS + (table.reading.header or 0)
    if table.reading.format in _ROW_A_LINE and texts.has_more_lines(path, options, most):
        raise _too_many_rows(table)
    return table


def open_rows(data: Any) -> Table:
    """Iterates over `data` only once, so it may be a generator."""
    if hasattr(data, "itertuples"):  # a DataFrame, recognised without importing pandas
        return frame_table("the DataFrame", FileReading(format="dataframe"), data, "")
    if not isinstance(data, Iterable):
        raise SignalryError(
            f"cannot analyze {data!r:.60}; give a file, a run, a DataFrame, or rows that are "
            f"each {_ROW_KINDS}"
        )
    numbered = ((number, _named(row, number)) for number, row in enumerate(data, 1))
    if (first := next(numbered, None)) is None:
        raise SignalryError("the data has no rows; it should hold a message in each")
    how = FileReading(format="rows")
    return keyed_table("the data", how, first[1], lambda: chain([first], numbered), "row")


def _named(row: Any, number: int) -> Mapping[Any, Any]:
    if isinstance(row, Trial):
        row = {name: "" if value is None else value for name, value in vars(row).items()}
    elif hasattr(row, "_asdict"):
        row = row._asdict()
    elif isinstance(row, tuple | list) and len(row) == 2:
        row = {"message": row[0], "meaning": row[1]}
    elif not isinstance(row, Mapping):
        raise SignalryError(f"row {number} is {row!r:.60}; it should be {_ROW_KINDS}")
    # pandas reads an empty cell as NaN.
    return {key: "" if isinstance(v, float) and isnan(v) else v for key, v in row.items()}


def _open_file(
    path: Path, options: TableOptions, message: Sequence[str], others: Sequence[str]
) -> Table:
    kind = texts.suffix(path)
    if is_text(path) and kind != ".json" and not options.sheet:
        if not (start := texts.start(path, options)):
            raise SignalryError(f"{path} is empty; it should hold a message in each row")
        if egg := _open_egg(path, options):
            return egg
        tabular = kind in (".csv", ".tsv", *JSON_SUFFIXES) or start.startswith('{"')
        if not (tabular or message or others or (_has_header(start) and not options.no_header)):
            return _open_plain(path, options, start)
        if start[0] == "{" and _OURS in start.partition("\n")[0] and is_json_lines(path, options):
            return _open_trials(path, options)
    usual = not (message or options.no_header)
    try:
        table = open_table(path, options, [*message, *others], MESSAGE_COLUMNS, needs_usual=usual)
    except NoHeaderError as error:
        fix = "number them with --message and --meaning" if options.no_header else _NAME_THEM
        raise NoHeaderError(f"{error}; {fix}") from None
    if table.doubt:
        if set(table.columns).isdisjoint(MESSAGE_COLUMNS):
            raise SignalryError(f"{table.name}: {table.doubt}, or else name a column 'message'")
        table.notes.append(f"{table.doubt[0].upper()}{table.doubt[1:]}.")
    if not (table.reading.header and {"speaker_board", *FORMAT.stamp} <= set(table.columns)):
        return table

    def unguarded(names: Sequence[str]) -> Batches:
        """Of an export. `NA` becomes text too, since the first release did not guard it."""
        for places, columns in table.batches(names):
            plain = [[from_text(c) if isinstance(c, str) else c for c in one] for one in columns]
            yield places, plain

    return replace(table, batches=unguarded)


def _open_trials(path: Path, options: TableOptions) -> Table:
    """Signalry's JSON Lines, in which a trial is written without the fields that it lacks."""
    absent = {field.name: "" for field in fields(Trial) if field.default is None}

    def rows() -> Iterator[tuple[int, object]]:
        for line, row in json_lines(path, options):
            yield line, absent | row if isinstance(row, dict) else row

    _, first = next(json_lines(path, options))
    FORMAT.check(first, path)
    how = FileReading(format="sample", encoding=texts.encoding(options))
    return keyed_table(str(path), how, first | absent, rows)


def _has_header(start: str) -> bool:
    cells = re.split(f'[{SEPARATORS}]|" "', start.partition("\n")[0])
    return any(column_key(cell.strip(' "')) in MESSAGE_COLUMNS for cell in cells)


def _open_plain(path: Path, options: TableOptions, start: str) -> Table:
    lines = start.splitlines()[:HEADER_WITHIN]
    is_numpy = all(re.match(r"# |-?\d\.\d+e[-+]\d", line) for line in lines)  # from `savetxt`

    def rows() -> Iterator[tuple[int, str]]:
        filled = texts.filled_lines(path, options)
        return (row for row in filled if not row[1].startswith("# ")) if is_numpy else filled

    how = FileReading(format="text", encoding=texts.encoding(options))
    table = messages_only(str(path), how, rows)
    words = set(map(column_key, lines[0].split()))
    if "\t" in lines[0] or (len(words) > 1 and not words.isdisjoint(MESSAGE_COLUMNS)):
        table.notes.append(
            "Each whole line was read as a message. If the file has columns, name them with "
            "--message and --meaning, or number them after --no-header."
        )
    return table


def _open_egg(path: Path, options: TableOptions) -> Table | None:
    # Any number of epochs may have been logged before the first row.
    lines = (text for _, text in texts.filled_lines(path, options))
    rest = dropwhile(lambda text: _EGG_LOG.match(text) and "message" not in text, lines)
    head = [text[:10_000] for text in islice(rest, HEADER_WITHIN)]
    found = (form for text in head for form, row in _EGG_ROWS.items() if row.fullmatch(text))
    if (form := next(found, None)) is None:
        if not texts.start(path, options).startswith("Namespace("):
            return None
        form = next(iter(_EGG_ROWS))
    pattern = _EGG_ROWS[form]

    def rows() -> Iterator[tuple[int, dict[str, str]]]:
        others = []
        for line, text in texts.filled_lines(path, options):
            if row := pattern.fullmatch(text):
                yield line, row.groupdict()
            elif _EGG_LOG.match(text):
                continue
            elif "->" in text or re.match(r"input:|[-\d.,]+$", text):
                raise SignalryError(f"{path}, line {line}: {text!r:.60} should read {form!r}")
            else:
                others.append(line)
        if others:
            table.notes.append(
                f"Lines that are not rows were skipped: {len(others):,}, the first at line "
                f"{others[0]}."
            )

    how = FileReading(format="egg", encoding=texts.encoding(options))
    table = keyed_table(str(path), how, pattern.groupindex, rows)
    return table


def _too_many_rows(table: Table) -> SignalryError:
    return SignalryError(f"{table.name} has over {MAX_ROWS:,} rows; analyse a sample of them")


class Columns:
    """Equal cells are stored and parsed once. pandas would add a third to a small file's time."""

    def __init__(self, table: Table, wanted: Sequence[str]) -> None:
        self.table = table
        self._places = array("I")
        self._codes = {name: array("I") for name in wanted}
        numbers = {name: _numbering() for name in wanted}
        for places, columns in table.batches(list(numbers)):
            self._places.extend(places)
            if len(self._places) > MAX_ROWS:
                raise _too_many_rows(table)
            for name, column in zip(numbers, columns, strict=True):
                is_text = set(map(type, column)) == {str}
                hashable = column if is_text else self._hashable(name, places, column)
                self._codes[name].extend(map(numbers[name].__getitem__, hashable))
        if not self._places:
            raise SignalryError(f"{table.name} has no rows; it should hold a message in each")
        self.distinct = {
            name: [cells.frozen(c) if type(c) is str else c for c in numbers[name]]
            for name in wanted
        }

    def keep(self, chosen: Sequence[bool]) -> None:
        """Drops the other rows, and the cells that only they have."""
        self._places = array("I", compress(self._places, chosen))
        for name, codes in self._codes.items():
            numbers = _numbering()
            self._codes[name] = array("I", map(numbers.__getitem__, compress(codes, chosen)))
            self.distinct[name] = [self.distinct[name][code] for code in numbers]

    def place(self, row: int) -> str:
        return f"{self.table.place} {self._places[row]}"

    @property
    def gaps(self) -> int:
        """How many lines between the first row and the last start no row."""
        return self._places[-1] - self._places[0] + 1 - len(self._places)

    def check(self, name: str, *, gaps: bool = False, dates: bool = False) -> None:
        """Refuses the cells that hold no value, or one that a spreadsheet has changed."""
        reading = self.table.reading
        marks = "NA or an error value" if reading.sheet else "NA"
        for cell in self.distinct[name]:
            if type(cell) is str and cell[:1] == "#" and cells.SPREADSHEET_ERROR.fullmatch(cell):
                cause = f"{cell!r} is a spreadsheet's error; restore the value"
            elif cell is _MISSING and not gaps:
                cause = (
                    f"{marks} marks a missing value; fill it in or remove the row. If it is text, "
                    'write it in quotes in a CSV file, as "NA"'
                )
            elif cell is None and reading.separator and not gaps:  # an empty cell is a message
                cause = "the row has too few cells; complete it or remove it"
            elif reading.sheet and isinstance(cell, DATES) and not dates:
                cause = f"{cell} is a date, which Excel makes of 2-9-4; format the column as text"
            else:
                continue
            raise self.fault(name, cell, cause)

    def join(self, names: Sequence[str], values: Mapping[str, list[Any]]) -> str:
        """Adds a column of tuples, from the values of these columns' distinct cells."""
        name, parts = ", ".join(names), [values[one] for one in names]
        numbers = _numbering()
        rows = zip(*(self._codes[one] for one in names), strict=True)
        self._codes[name] = array("I", map(numbers.__getitem__, rows))
        self.distinct[name] = [tuple(map(getitem, parts, row)) for row in numbers]
        return name

    def parse(self, name: str, parser: Callable[[Any], Any]) -> list[Any]:
        """The values of the distinct cells."""
        parsed = []
        for cell in self.distinct[name]:
            try:
                parsed.append(parser(cell))
            except CellError as error:
                raise self.fault(name, cell, error) from None
        return parsed

    def spread(self, name: str, values: list[Any]) -> list[Any]:
        """Each row's value, from those of the distinct cells."""
        return list(map(values.__getitem__, self._codes[name]))

    def fault(self, name: str, cell: Any, cause: object) -> SignalryError:
        """The error for the first row that has this distinct cell."""
        row = self._codes[name].index(self.distinct[name].index(cell))
        return SignalryError(f"{self.table.at(self._places[row])}, {name}: {cause}")

    def _hashable(self, name: str, places: Sequence[int], column: list[Any]) -> Iterator[Any]:
        for place, cell in zip(places, column, strict=True):
            try:
                yield _MISSING if cell is NA else cell if type(cell) is str else cells.frozen(cell)
            except CellError as error:
                raise SignalryError(f"{self.table.at(place)}, {name}: {error}") from None


def _numbering() -> dict[Any, int]:
    """Gives each new key the next number."""
    return defaultdict(count().__next__)
