"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

WriteRow = Callable[[Iterable[object]], object]

# Japanese and Chinese spreadsheets also start a formula at the full-width signs. Text that only
# looks guarded is guarded too, so that `from_text` never takes off a user's own apostrophe.
_MISREAD = re.compile(r"[\s']*(?:[-=+@\uff1d\uff0b\uff0d\uff20]|NA\s*\Z)")
_LISTED = re.compile(r'"((?:[^"]|"")*)"(?=;|\Z)|([^;]+)')


def as_text(cell: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run, or R would read as missing.

    >>> as_text("=1+1"), as_text("NA"), as_text("a + b")
    ("'=1+1", "'NA", 'a + b')
    """
    return f"'{cell}" if _MISREAD.match(cell) else cell


def from_text(cell: str) -> str:
    """Undoes `as_text`.

    >>> from_text("'-ish"), from_text("'tis a dog")
    ('-ish', "'tis a dog")
    """
    return cell.removeprefix("'") if _MISREAD.match(cell) else cell


def as_list(items: Iterable[object]) -> str:
    """Joins them by semicolons, with CSV's quotes around only those that would be misread.

    >>> print(as_list(["a", "b;c", '12" dish']))
    a;"b;c";12" dish
    """
    return ";".join(
        '"' + text.replace('"', '""') + '"' if ";" in text or text.startswith('"') else text
        for text in map(str, items)
    )


def from_list(cell: str) -> list[str]:
    """Undoes `as_list`."""
    return [plain or quoted.replace('""', '"') for quoted, plain in _LISTED.findall(cell)]


def row_writer(
    file: "SupportsWrite[str]",
    *,
    absent: str = "",
    truths: tuple[str, str] = ("FALSE", "TRUE"),
    decimals: str = "",
) -> WriteRow:
    """`absent` stands for None, and `decimals` is a format, without which no digit is lost."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            return as_text(value)
        if isinstance(value, bool):
            return truths[value]
        if isinstance(value, list):  # as refbank has them, with no quotes
            return ";".join(map(as_text, value))
        if value is None:
            return absent
        return value if isinstance(value, int) else format(value, decimals)

    writer = csv.writer(file)
    return lambda row: writer.writerow(map(cell, row))


def csv_text(rows: Iterable[Iterable[str | float | None]]) -> str:
    """A table of figures."""
    text = io.StringIO()
    write = row_writer(text, truths=("false", "true"), decimals=".10g")
    for row in rows:
        write(row)
    return text.getvalue()
