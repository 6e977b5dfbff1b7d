"""Reads a language, which is messages and their meanings, from a file or from rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize

from signalry.core import SignalryError
from signalry.formats import cells
from signalry.formats.cells import CellError, Meaning, Message, Symbol
from signalry.formats.delimited import column_key
from signalry.formats.rows import open_rows
from signalry.formats.sources import MESSAGE_COLUMNS, Source, open_source
from signalry.records.analysis import Reading

MEANING_COLUMNS = ("meaning", "meanings", "concept", "true_lang", "target")
MAX_ROWS = 10_000_000

_END_MARKS = {"egg": 0, "mu-goodman": 2}
_MU_GOODMAN_START = 1


@dataclass
class Language:
    """Columns of equal length. Messages stop before their end mark, unless `keep_tail`."""

    source: str
    messages: list[Message]
    meanings: list[Meaning] | None
    reading: Reading
    groups: list[str] | None = None
    seen: list[bool] | None = None  # of a run: whether each row's concept was trained on
    notes: list[str] = field(default_factory=list)


def read_language(
    data: Path | Iterable[Any],
    *,
    message: str | None = None,
    meaning: Sequence[str] | None = None,
    group: str | None = None,
    symbols: str | None = None,
    eos: Symbol | None = None,
    keep_tail: bool = False,
) -> Language:
    """Columns that are not named are found by their usual names."""
    if symbols not in (None, *cells.SPLITTERS):
        raise SignalryError(f"symbols = {symbols!r:.60}: it should be numbers, words or letters")
    others = [*(meaning or ()), *filter(None, [group])]
    source = open_source(data, message, others) if isinstance(data, Path) else open_rows(data)
    message = _column(source, message or _usual(source, MESSAGE_COLUMNS) or "message")
    if meaning is None:
        meaning = list(filter(None, [_usual(source, MEANING_COLUMNS)]))
    meaning = [_column(source, name) for name in meaning]
    group = _column(source, group) if group else None
    table = _Columns(source, list(dict.fromkeys(filter(None, [message, *meaning, group]))))

    kind = "mu-goodman" if message == "lang" and "true_lang" in source.columns else source.format
    eos = _END_MARKS.get(kind) if eos is None else cells.symbol(eos)
    with table.locating(message):
        symbols = symbols or cells.guess_symbols(table.distinct[message], eos)
    split = cells.SPLITTERS[symbols]

    def read_message(cell: Any) -> Message:
        said = split(cell)
        if keep_tail:
            return said
        if kind == "mu-goodman" and said[:1] == (_MU_GOODMAN_START,):
            said = said[1:]
        return said[: said.index(eos)] if eos is not None and eos in said else said

    language = Language(
        source.name,
        table.read(message, read_message),
        _meanings(table, meaning),
        Reading(
            format=kind,
            message=message,
            meaning=meaning,
            group=group,
            symbols=symbols,
            eos=eos,
            keep_tail=keep_tail,
        ),
        table.read(group, group_name) if group else None,
    )
    if eos is not None and not any(eos in split(cell) for cell in table.distinct[message]):
        language.notes.append(f"The end mark {eos!r} is in no message.")
    language.notes += _notes(language, table, source)
    return language


def group_name(cell: Any) -> str:
    value = cells.attribute(cell)
    return str(value).lower() if isinstance(value, bool) else str(cell)


class _Columns:
    """The wanted columns. Equal cells are stored and read once."""

    def __init__(self, source: Source, wanted: list[str]) -> None:
        self._source = source
        self._lines: list[int] = []
        self._columns: dict[str, list[Any]] = {name: [] for name in wanted}
        self.distinct: dict[str, dict[Any, Any]] = {name: {} for name in wanted}
        for line, record in source.records(wanted):
            self._lines.append(line)
            if len(self._lines) > MAX_ROWS:
                raise SignalryError(
                    f"{source.name} has over {MAX_ROWS:,} rows; analyse a sample of them"
                )
            for name in wanted:
                try:
                    cell = cells.frozen(record[name])
                except CellError as error:
                    raise SignalryError(
                        f"{source.name}, {self.place(-1)}, {name}: {error}"
                    ) from None
                self._columns[name].append(self.distinct[name].setdefault(cell, cell))
        if not self._lines:
            raise SignalryError(f"{source.name} has no rows; it should hold a message in each")

    def place(self, row: int) -> str:
        return f"{self._source.place} {self._lines[row]}"

    @property
    def gaps(self) -> int:
        """How many lines between the first row and the last start no row."""
        return self._lines[-1] - self._lines[0] + 1 - len(self._lines)

    @contextmanager
    def locating(self, name: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            place = self.place(self._columns[name].index(error.cell))
            raise SignalryError(f"{self._source.name}, {place}, {name}: {error}") from None

    def read(self, name: str, parse: Callable[[Any], Any]) -> list[Any]:
        parsed = {}
        with self.locating(name):
            for cell in self.distinct[name]:
                try:
                    parsed[cell] = parse(cell)
                except CellError as error:
                    error.cell = cell  # the fault may be in a part of it
                    raise
        return list(map(parsed.__getitem__, self._columns[name]))


def _usual(source: Source, names: Sequence[str]) -> str | None:
    return next((name for name in names if name in source.columns), None)


def _column(source: Source, name: str) -> str:
    if column_key(name) not in source.columns:
        raise SignalryError(
            f"{source.name} has no column {name!r}; its columns are "
            f"{', '.join(source.columns)!r:.300}. Name them with --message and --meaning"
        )
    return column_key(name)


def _meanings(table: _Columns, names: list[str]) -> list[Meaning] | None:
    if len(names) != 1:
        return (
            list(zip(*(table.read(name, cells.attribute) for name in names), strict=True)) or None
        )
    keys: dict[str, set[str]] = {}

    def read_meaning(cell: Any) -> Meaning:
        cell = cells.unpacked(cell)
        if isinstance(cell, frozenset):
            own = {key for key, _ in cell}
            if keys.setdefault("first", own) != own:
                raise CellError(dict(cell), f"should have the keys {sorted(keys['first'])}")
        return cells.attributes(cell)

    return table.read(names[0], read_meaning)


def _notes(language: Language, table: _Columns, source: Source) -> Iterator[str]:
    messages, meanings, reading = language.messages, language.meanings, language.reading
    if meanings is None and len(source.columns) > 1:
        others = ", ".join(name for name in source.columns if name != reading.message)
        yield f"No meanings were read; --meaning can name any of {others:.300}."
    if empty := messages.count(()):
        first = table.place(messages.index(()))
        yield f"Empty messages: {empty:,}, the first at {first}. They are counted like any other."
    if table.gaps and len(source.columns) == 1 and source.format in ("text", "csv"):
        yield "Blank lines between messages were skipped. Write [] for an empty message."
    if reading.eos is None and any(0 in message for message in messages):
        yield "Every symbol was counted. If 0 is an end mark or padding, add --eos 0."
    distinct = dict.fromkeys(meanings or ())
    for index in range(min(map(len, distinct), default=0)):
        texts = [meaning for meaning in distinct if isinstance(meaning[index], str)]
        if meanings and 0 < len(texts) < len(distinct):
            yield (
                f"Attribute {index + 1} mixes numbers with text, such as {texts[0][index]!r:.60} "
                f"at {table.place(meanings.index(texts[0]))}, so its values count as categories."
            )
        spellings: dict[str, str] = {}
        for value in dict.fromkeys(meaning[index] for meaning in texts):
            first = spellings.setdefault(normalize("NFKC", value).casefold().rstrip("."), value)
            if first != value:
                yield f"Attribute {index + 1} counts {first!r:.60} and {value!r:.60} as different."
                break
    if meanings and all(isinstance(value, int | float) for value in meanings[0]):
        sizes = list(map(len, meanings))
        if len(set(sizes)) > 1:
            odd = next(row for row, size in enumerate(sizes) if size != sizes[0])
            yield (
                f"The meanings are ragged: {table.place(0)} has {sizes[0]} attributes, and "
                f"{table.place(odd)} has {sizes[odd]}."
            )
