"""Tables whose cells have types and whose columns have keys: JSON, Parquet and data frames."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signalry.core import SignalryError, reading
from signalry.formats.tables import text
from signalry.formats.tables.header import HEADER_WITHIN, Wanted
from signalry.formats.tables.table import Batches, Table, TableOptions, column_key
from signalry.records.analysis import FileReading

if TYPE_CHECKING:
    from pandas import DataFrame

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_JSON = 500_000_000  # characters of a file that is one value

_BATCH = 512  # rows

Numbered = Callable[[], Iterable[tuple[int, Any]]]


def keyed_table(
    name: str, how: FileReading, keys: Iterable[Any], rows: Numbered, place: str = "line"
) -> Table:
    """A table of numbered dicts, each of which must have the keys that are asked for."""
    spelling = _spelling(name, keys)

    def batches(columns: Sequence[str]) -> Batches:
        wanted, numbered = [spelling[column] for column in columns], iter(rows())
        while batch := list(islice(numbered, _BATCH)):
            for number, row in batch:
                for key in wanted:
                    if not isinstance(row, dict) or key not in row:
                        raise SignalryError(
                            f"{name}, {place} {number} has no {key!r}; add it or remove the {place}"
                        )
            yield [n for n, _ in batch], [[row[key] for _, row in batch] for key in wanted]

    return Table(name, how, list(spelling), batches, place)


def messages_only(name: str, how: FileReading, rows: Numbered, place: str = "line") -> Table:
    return keyed_table(
        name, how, ["message"], lambda: ((n, {"message": one}) for n, one in rows()), place
    )


def frame_table(name: str, how: FileReading, frame: "DataFrame", empty: Any) -> Table:
    """`empty` takes the place of pandas' missing values."""
    spelling = _spelling(name, frame.columns)

    def batches(columns: Sequence[str]) -> Batches:
        chosen = (frame[spelling[column]] for column in columns)
        cells = [one.astype(object).where(one.notna(), empty).tolist() for one in chosen]
        yield range(1, len(frame) + 1), cells

    return Table(name, how, list(spelling), batches, "row")


def open_parquet(path: Path) -> Table:
    """In batches, which pandas cannot read."""
    from pyarrow import ArrowException, parquet

    with reading(path, "a Parquet file", ArrowException):
        spelling = _spelling(str(path), parquet.read_schema(path).names)

    def batches(columns: Sequence[str]) -> Batches:
        keys, done = [spelling[column] for column in columns], 0
        with reading(path, "a Parquet file", ArrowException), parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(8192, columns=keys):
                places = range(done + 1, (done := done + len(batch)) + 1)
                yield places, [batch[key].to_pylist() for key in keys]

    return Table(str(path), FileReading(format="parquet"), list(spelling), batches, "row")


def json_lines(path: Path, options: TableOptions | None) -> Iterator[tuple[int, Any]]:
    for line, value in text.filled_lines(path, options):
        try:
            yield line, json.loads(value)
        except (ValueError, RecursionError) as error:
            raise SignalryError(
                f"{path}, line {line} is not JSON ({_cause(error)}); each line should be one whole "
                "object or array"
            ) from None


def whole_json(path: Path, options: TableOptions | None) -> Any:
    with text.opened(path, options) as file:
        if len(content := file.read(MAX_JSON)) == MAX_JSON:
            raise SignalryError(f"{path} is over 500 MB; split it, or write one row a line")
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise SignalryError(f"{path}{line} is not valid JSON: {_cause(error)}") from None


def is_json_lines(path: Path, options: TableOptions | None) -> bool:
    """Whether a file of JSON has a value on each line, and is not one value as a whole."""
    with text.opened(path, options) as file:
        filled = filter(str.strip, iter(lambda: file.readline(text.MAX_LINE), ""))
        first, more = next(filled, "").strip(), any(filled)
    named = text.suffix(path) in JSON_SUFFIXES[1:]
    try:
        value = json.loads(first)
    except (ValueError, RecursionError):
        return named and first not in ("[", "{")
    of_rows = isinstance(value, list) and any(isinstance(row, list | dict) for row in value)
    return more or (named and not of_rows)


def open_json(path: Path, options: TableOptions | None, wanted: Wanted) -> Table:
    name, encoding = str(path), text.encoding(options)
    no_header = bool(options and options.no_header)
    if not is_json_lines(path, options):
        how = FileReading(format="json", encoding=encoding)
        return _of_value(name, how, whole_json(path, options), wanted, no_header)
    _, first = next(json_lines(path, options))
    how = FileReading(format="jsonl", encoding=encoding)
    if isinstance(first, dict):
        return keyed_table(name, how, first, lambda: json_lines(path, options))
    if no_header and isinstance(first, list):
        return _of_value(name, how, [row for _, row in json_lines(path, options)], wanted, True)
    how = FileReading(format="xferbench", encoding=encoding)
    return _listed_messages(name, how, lambda: json_lines(path, options), "line")


def _listed_messages(name: str, how: FileReading, rows: Numbered, place: str) -> Table:
    """Lists of one length that hold text or lists may be rows, such as [meaning, message]."""
    table = messages_only(name, how, rows, place)
    head = [row for _, row in islice(rows(), HEADER_WITHIN)]
    sizes = {len(row) if isinstance(row, list) else 0 for row in head}
    if len(sizes) == 1 and min(sizes) > 1:
        fix = (
            "If each is a row, such as [meaning, message], add --no-header and number its parts, "
            "as in --meaning 1 --message 2"
        )
        if all(any(isinstance(cell, list | dict) for cell in row) for row in head):
            raise SignalryError(f"{name}: a list that holds lists is not a message. {fix}")
        if any(isinstance(cell, str) for row in head for cell in row):
            table.notes.append(f"Each list was read as one message. {fix}.")
    return table


def _of_value(name: str, how: FileReading, value: Any, wanted: Wanted, no_header: bool) -> Table:
    """Any layout of pandas' `to_json`. Its `read_json` would guess at types and dates."""
    columns, aside = None, []
    if isinstance(value, dict):
        inner = list(value.values())
        lists = [one for one in inner if isinstance(one, list) and one]
        records = [one for one in lists if all(isinstance(row, dict) for row in one)]
        nested = [key for key, one in value.items() if isinstance(one, list | dict)]
        if isinstance(value.get("columns"), list) and "data" in value:
            value, columns = value["data"], value["columns"]
        elif len(records) == 1 and (
            not wanted.found(list(value)) or (records == lists and wanted.found(records[0][0]))
        ):
            value = records[0]
        elif not nested or wanted.found(list(value)) > wanted.found(nested):
            value = [value]
        elif all(isinstance(one, dict) for one in inner) and (
            all(map(str.isdecimal, value)) or wanted.found(inner[0]) > wanted.found(nested)
        ):
            value = inner
        else:
            aside = _beside_columns(value, nested, wanted)
            value = {key: one for key, one in value.items() if key not in aside}
            sizes = {len(one): key for key, one in value.items() if isinstance(one, list)}
            if len(sizes) > 1:
                found = ", ".join(f"{key!r} has {size:,}" for size, key in sizes.items())
                raise SignalryError(
                    f"{name}: its lists differ in length ({found:.300}); give each column a value "
                    "for every row, and remove lists that are not columns"
                )
    if not isinstance(value, dict | list) or not value:
        raise SignalryError(f"{name} has no rows; it should hold a list of them, or of columns")
    if isinstance(value, list) and columns is None:
        if isinstance(value[0], dict):
            return keyed_table(name, how, value[0], lambda: enumerate(value, 1), "row")
        if not no_header:
            rows = value if isinstance(value[0], list | str) else [value]
            return _listed_messages(name, how, lambda: enumerate(rows, 1), "row")
    import pandas as pd

    try:
        frame = pd.DataFrame(value, columns=columns, dtype=object)
    except (ValueError, TypeError) as error:
        raise SignalryError(
            f"{name} is not a table ({error}); each column should have a value for every row"
        ) from None
    if isinstance(value, list) and columns is None:
        frame.columns = pd.RangeIndex(1, frame.shape[1] + 1)
    table = frame_table(name, how, frame, None)
    if aside:
        table.notes.append(f"Objects that are not columns were skipped: {', '.join(aside):.300}.")
    return table


def _beside_columns(value: dict[str, Any], nested: list[str], wanted: Wanted) -> list[str]:
    """The keys of objects, such as a config, that name no row of the surest column."""
    surest = max(nested, key=lambda k: (wanted.found([k]), type(value[k]) is list, len(value[k])))
    rows = set(value[surest] if isinstance(value[surest], dict) else ())
    return [key for key in nested if isinstance(value[key], dict) and rows.isdisjoint(value[key])]


def _spelling(name: str, keys: Iterable[Any]) -> dict[str, Any]:
    """Each key by its `column_key`. Of two that differ only in case, the plainer one counts."""
    spelling: dict[str, Any] = {}
    for key in keys:
        column = column_key(str(key))
        if column in spelling and (
            spelling[column] == key or column not in (key, spelling[column])
        ):
            raise SignalryError(f"{name} has two columns named {column!r}; rename one")
        if spelling.get(column) != column:
            spelling[column] = key
    return spelling


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's parser would keep only the last of two values with one key."""
    if len(mapping := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.80} occurs twice in one object; rename one")
    return mapping


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return str(getattr(error, "msg", error))[:200]
