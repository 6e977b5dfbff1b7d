"""Opens a file of messages, in any supported format, as named columns."""

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from signalry.core import SignalryError, reading
from signalry.core.spreadsheet import from_text
from signalry.formats.delimited import HEADER_WITHIN, SEPARATORS, column_key, read_rows
from signalry.records import trial

MESSAGE_COLUMNS = ("message", "messages", "msg", "word", "utterance", "lang")
MAX_TEXT_BYTES = 4 * 10**9
MAX_LINE = 10**7  # characters

Record = tuple[int, dict[str, Any]]  # a row's place in its file, and its cells by `column_key`

_EGG_ROW = re.compile(
    r"(?P<target>[^>]+) -> (?P<candidates>[^>]+) -> (?P<message>[^>]*) -> "
    r"(?P<choice>[^>(]+) \(label=(?P<label>\d+)\)"
)
_ARRAY_OF_ROWS = re.compile(r"\[\s*(?:[\[{]|$)")
_ABSENT = " "  # cells are stripped, so no real cell equals this
_EGG_SUMMARY = ("Namespace(", "Unique ", "Messag", "Accuracy")


class Source(NamedTuple):
    name: str  # for error messages
    format: str
    columns: list[str]
    records: Callable[[Sequence[str]], Iterator[Record]]  # with at least the given columns
    place: str = "line"


def open_source(path: Path, message: str | None, others: Sequence[str]) -> Source:
    """`message` and `others` are the columns that the user named, which help to find a header."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    if suffix in (".gz", ".zip", ".xlsx", ".npy", ".npz", ".pt", ".pkl"):
        raise SignalryError(
            f"{path}: {suffix} files are not read; give CSV, TSV, JSON Lines, Parquet, plain "
            "text, or a run's folder"
        )
    with closing(_lines(path)) as lines:
        head = [text for _, text in islice(lines, HEADER_WITHIN)]
    if not head:
        raise SignalryError(f"{path} is empty; it should hold a message in each row")
    tabular = suffix in (".csv", ".tsv")
    if suffix in (".jsonl", ".ndjson", ".json") or head[0].startswith('{"'):
        return _json_lines(path)
    if head[0].startswith(_EGG_SUMMARY[0]) or _EGG_ROW.fullmatch(head[0]):
        return Source(str(path), "egg", list(_EGG_ROW.groupindex), lambda _: _egg(path))
    message = message or _message_column(head if tabular else head[:1])
    if tabular or message or others:
        return _delimited(path, message, others)
    return _messages_only(path, "text", partial(_lines, path))


def keyed_source(
    name: str,
    format: str,
    columns: Iterable[Any],
    rows: Callable[[list[Any]], Iterable[tuple[int, Any]]],
    place: str = "line",
) -> Source:
    """A source of numbered dicts. `rows` is given the keys that are needed, as spelled there."""
    spelling = {column_key(str(column)): column for column in columns}

    def records(wanted: Sequence[str]) -> Iterator[Record]:
        keys = [spelling[column] for column in wanted]
        for number, row in rows(keys):
            for key in keys:
                if not isinstance(row, dict) or key not in row:
                    raise SignalryError(
                        f"{name}, {place} {number} has no {key!r}; add it or remove the {place}"
                    )
            yield number, {column: row[spelling[column]] for column in wanted}

    return Source(name, format, list(spelling), records, place)


def _messages_only(
    path: Path, format: str, rows: Callable[[], Iterable[tuple[int, Any]]]
) -> Source:
    return Source(
        str(path), format, ["message"], lambda _: ((n, {"message": m}) for n, m in rows())
    )


def _lines(path: Path) -> Generator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    with reading(path, "messages in UTF-8 text"), path.open(encoding="utf-8-sig") as file:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise SignalryError(f"{path} is over 4 GB; keep only the columns needed, or split it")
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise SignalryError(
                    f"{path}, line {number} has over {MAX_LINE:,} characters; write one row a line"
                )
            if text := line.strip():
                yield number, text


def _message_column(lines: list[str]) -> str | None:
    for line in lines:
        keys = {column_key(cell.strip(' "')) for cell in re.split(f"[{SEPARATORS}]", line)}
        for name in MESSAGE_COLUMNS:
            if name in keys:
                return name
    return None


def _delimited(path: Path, message: str | None, others: Sequence[str]) -> Source:
    try:
        rows = read_rows(path, [message or "message", *others], absent=_ABSENT)
        first = next(rows, None)
    except SignalryError as error:
        if message:
            raise
        raise SignalryError(
            f"{error}; name the column of messages with --message, or add a header"
        ) from None
    if first is None:
        raise SignalryError(f"{path} has a header and no rows; it should hold a message in each")

    ours = first.cells.get("format") == trial.FORMAT.stamp["format"]

    def records(wanted: Sequence[str]) -> Iterator[Record]:
        for line, cells in chain([first], rows):
            # An empty cell is an empty message, but a cell that is not there is a broken row.
            for key in wanted:
                if cells[key] == _ABSENT:
                    raise SignalryError(
                        f"{path}, line {line}: the row has too few cells, and no {key}; "
                        "complete it or remove it"
                    )
            yield line, {key: from_text(cells[key]) for key in wanted} if ours else cells

    return Source(str(path), "csv", list(first.cells), records)


def _json_lines(path: Path) -> Source:
    def parsed() -> Generator[tuple[int, Any]]:
        for line, text in _lines(path):
            if _ARRAY_OF_ROWS.match(text):
                raise SignalryError(
                    f"{path}, line {line} starts an array of rows; write one row a line "
                    "(JSON Lines), with a flat list for a message"
                )
            try:
                yield line, json.loads(text)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too large or too deeply nested")
                raise SignalryError(
                    f"{path}, line {line} is not JSON ({cause}); each line should be one whole "
                    "object or array"
                ) from None

    with closing(parsed()) as values:
        first = next(values)[1]
    if not isinstance(first, dict):
        return _messages_only(path, "xferbench", parsed)
    ours = first.get("format") == trial.FORMAT.stamp["format"]
    if ours:
        trial.FORMAT.check(first, path)
    return keyed_source(str(path), "sample" if ours else "jsonl", first, lambda _: parsed())


def _egg(path: Path) -> Iterator[Record]:
    for line, text in _lines(path):
        if found := _EGG_ROW.fullmatch(text):
            yield line, found.groupdict()
        elif not text.startswith(_EGG_SUMMARY):
            raise SignalryError(
                f"{path}, line {line}: {text!r:.60} should read "
                "'target -> candidates -> message -> choice (label=k)'"
            )


def _parquet(path: Path) -> Source:
    from pyarrow import ArrowException, parquet

    with reading(path, "a Parquet file", ArrowException):
        columns = parquet.read_schema(path).names

    def rows(keys: list[str]) -> Iterator[Record]:
        with reading(path, "a Parquet file", ArrowException), parquet.ParquetFile(path) as file:
            batches = file.iter_batches(8192, columns=keys)
            yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)

    return keyed_source(str(path), "parquet", columns, rows, place="row")
