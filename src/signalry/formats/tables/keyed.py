"""Tables whose cells have types and whose columns have keys: JSON, Parquet and data frames."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from signalry.core import SignalryError, reading
from signalry.formats.tables import text
from signalry.formats.tables.grid import HEADER_WITHIN, Wanted
from signalry.formats.tables.table import Batches, Table, TableOptions, column_key
from signalry.records.analysis import FileReading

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


def frame_table(name: str, how: FileReading, frame: Any, empty: Any) -> Table:
    """Of a DataFrame. `empty` takes the place of its missing values."""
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
    name, how = str(path), FileReading(format="jsonl", encoding=text.encoding(options))
    no_header = bool(options and options.no_header)
    if is_json_lines(path, options):
        return _of_rows(name, how, lambda: json_lines(path, options), "line", no_header)
    how.format, value = "json", whole_json(path, options)
    if not (value and isinstance(value, list | dict)):
        raise SignalryError(f"{name} has no rows; it should hold a list of them, or of columns")
    rows: Any = value
    if isinstance(value, dict) and not (rows := _rows_within(value, wanted)):
        with reading(
            path, "a table in which each column has a value for every row", ValueError, TypeError
        ):
            return _of_columns(name, how, value, wanted)
    return _of_rows(name, how, lambda: enumerate(rows, 1), "row", no_header)


def _of_rows(name: str, how: FileReading, rows: Numbered, place: str, no_header: bool) -> Table:
    head = [row for _, row in islice(rows(), HEADER_WITHIN)]
    if isinstance(head[0], dict):
        return keyed_table(name, how, head[0], rows, place)
    if no_header and isinstance(head[0], list):
        cells = [row if isinstance(row, list) else [row] for _, row in rows()]
        return frame_table(name, how, _frame(cells).rename(columns=lambda n: n + 1), None)
    how.format = how.format.replace("jsonl", "xferbench")
    table = messages_only(name, how, rows, place)
    sizes = {len(row) if isinstance(row, list) else 0 for row in head}
    if len(sizes) == 1 and min(sizes) > 1:
        fix = (
            "If each is a row, such as [meaning, message], add --no-header and number its parts, "
            "as in --meaning 1 --message 2"
        )
        if all({list, dict} & set(map(type, row)) for row in head):
            raise SignalryError(f"{name}: a list that holds lists is not a message. {fix}")
        if any(str in map(type, row) for row in head):
            table.notes.append(f"Each list was read as one message. {fix}.")
    return table


def _rows_within(value: dict[str, Any], wanted: Wanted) -> list[Any] | None:
    """Those of pandas' layouts table and index, or of a list that has a config beside it."""
    inner, named = list(value.values()), wanted.found(list(value))
    lists = [one for one in inner if isinstance(one, list) and one]
    records = [one for one in lists if all(isinstance(row, dict) for row in one)]
    if len(records) == 1 and (not named or (records == lists and wanted.found(records[0][0]))):
        return records[0]
    if inner and all(isinstance(one, dict) for one in inner):
        return inner if all(map(str.isdecimal, value)) or wanted.found(inner[0]) > named else None
    return None


def _of_columns(name: str, how: FileReading, value: dict[str, Any], wanted: Wanted) -> Table:
    """pandas' other layouts. Its `read_json` would guess at types and dates."""
    if isinstance(value.get("columns"), list) and "data" in value:
        return frame_table(name, how, _frame(value["data"], value["columns"]), None)
    # An object that names no row of the surest column, such as a config, is not a column.
    ranks = {
        key: (wanted.found([key]), type(one) is list, len(one))
        for key, one in value.items()
        if isinstance(one, list | dict)
    }
    surest = value[max(ranks, key=ranks.__getitem__)] if ranks else ()
    rows = set(surest if isinstance(surest, dict) else ())
    aside = [key for key in ranks if isinstance(value[key], dict) and rows.isdisjoint(value[key])]
    table = frame_table(name, how, _frame({k: value[k] for k in value if k not in aside}), None)
    if aside:
        table.notes.append(f"Objects that are not columns were skipped: {', '.join(aside):.300}.")
    return table


def _frame(cells: Any, columns: Any = None) -> Any:
    from pandas import DataFrame

    return DataFrame(cells, columns=columns, dtype=object)


def _spelling(name: str, keys: Iterable[Any]) -> dict[str, Any]:
    """Each key by its `column_key`."""
    spelling: dict[str, Any] = {}
    for key in keys:
        if (column := column_key(str(key))) in spelling:
            raise SignalryError(f"{name} has two columns named {column!r}; rename one")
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
