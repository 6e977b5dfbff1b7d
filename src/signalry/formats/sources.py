"""Opens a source of messages: a table, what EGG prints, a message on each line, or rows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import chain, dropwhile, islice
from math import isnan
from pathlib import Path
from typing import Any

from signalry.core import SignalryError
from signalry.core.spreadsheet import from_text
from signalry.formats.columns import MAX_ROWS, too_many_rows
from signalry.formats.tables import (
    NoHeaderError,
    Table,
    TableOptions,
    column_key,
    is_text,
    open_table,
)
from signalry.formats.tables import text as texts
from signalry.formats.tables.delimited import SEPARATORS
from signalry.formats.tables.header import HEADER_WITHIN
from signalry.formats.tables.keyed import (
    JSON_SUFFIXES,
    frame_table,
    json_lines,
    keyed_table,
    messages_only,
)
from signalry.formats.tables.table import Batches
from signalry.records import trial
from signalry.records.analysis import FileReading
from signalry.records.trial import Trial

MESSAGE_COLUMNS = ("message", "messages", "msg", "word", "utterance", "lang")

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


def open_source(
    path: Path, options: TableOptions, message: Sequence[str], others: Sequence[str]
) -> Table:
    """`message` and `others` are the columns that the user named, which help to find a header."""
    table = _open_file(path, options, message, others)
    # Lines are counted in a tenth of the time that rows are read in.
    most = MAX_ROWS + (table.reading.header or 0)
    if table.reading.format in _ROW_A_LINE and texts.has_more_lines(path, options, most):
        raise too_many_rows(table)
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
        if start.startswith('{"') and '"speaker_board"' in start:
            others = ()  # the first trial need not have every field
    usual = not (message or options.no_header)
    try:
        table = open_table(path, options, [*message, *others], MESSAGE_COLUMNS, needs_usual=usual)
    except NoHeaderError as error:
        fix = (
            "name the column of messages with --message, and those of meanings with --meaning. "
            "Without a header, add --no-header and number them from 1"
        )
        fix = "number them with --message and --meaning" if options.no_header else fix
        raise NoHeaderError(f"{error}; {fix}") from None
    if table.doubt:
        if set(table.columns).isdisjoint(MESSAGE_COLUMNS):
            raise SignalryError(f"{table.name}: {table.doubt}, or else name a column 'message'")
        table.notes.append(f"{table.doubt[0].upper()}{table.doubt[1:]}.")
    return _if_ours(table, path, options) if "format" in table.columns else table


def _if_ours(table: Table, path: Path, options: TableOptions) -> Table:
    """Checks the version of Signalry's own trials, and undoes what guards their CSV."""
    keys = [key for key in trial.FORMAT.stamp if key in table.columns]
    first = next((columns for places, columns in table.batches(keys) if places), None)
    if not first or first[0][0] != trial.FORMAT.stamp["format"]:
        return table
    if table.reading.format == "jsonl":
        stamp = {key: column[0] for key, column in zip(keys, first, strict=True)}
        trial.FORMAT.check(stamp, Path(table.name))
        table.reading.format = "sample"

        def rows() -> Iterator[tuple[int, object]]:
            """A trial is written without the fields that it does not have."""
            for line, row in json_lines(path, options):
                yield line, absent | row if isinstance(row, dict) else row

        absent = {field.name: "" for field in fields(Trial) if field.default is None}
        columns = dict.fromkeys([*next(json_lines(path, options))[1], *absent])
        return keyed_table(table.name, table.reading, columns, rows)
    if not table.reading.header:
        return table

    def batches(names: Sequence[str]) -> Batches:
        """`NA` becomes text too, since the first release did not guard a message NA."""
        for places, columns in table.batches(names):
            plain = [[from_text(c) if isinstance(c, str) else c for c in one] for one in columns]
            yield places, plain

    return replace(table, batches=batches)


def _has_header(start: str) -> bool:
    cells = re.split(f'[{SEPARATORS}]|" "', start.partition("\n")[0])
    return any(column_key(cell.strip(' "')) in MESSAGE_COLUMNS for cell in cells)


def _open_plain(path: Path, options: TableOptions, start: str) -> Table:
    lines = start.splitlines()[:HEADER_WITHIN]
    comments = 0
    if all(re.match(r"# |-?\d\.\d+e[-+]\d", line) for line in lines):  # NumPy's `savetxt`
        comments = sum(line.startswith("# ") for line in lines)

    def rows() -> Iterator[tuple[int, str]]:
        filled = texts.filled_lines(path, options)
        return (row for row in filled if not row[1].startswith("# ")) if comments else filled

    how = FileReading(format="text", encoding=texts.encoding(options))
    table = messages_only(str(path), how, rows)
    if all("\t" in line for line in lines if line.strip()):
        table.notes.append(
            "Each whole line was read as a message. If its tabs separate columns, name them with "
            "--message and --meaning, or number them after --no-header."
        )
    elif len(words := lines[0].split()) > 1 and set(map(column_key, words)) & {*MESSAGE_COLUMNS}:
        table.notes.append(
            "The first line was read as a message. If it is a header, name its columns with "
            "--message and --meaning."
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
