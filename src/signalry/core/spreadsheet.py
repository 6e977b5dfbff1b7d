"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

# Japanese and Chinese spreadsheets also start a formula at the full-width signs.
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def as_text(cell: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula.

    >>> as_text("=1+1"), as_text("a + b")
    ("'=1+1", 'a + b')
    """
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_SIGNS) else cell


def csv_text(rows: Iterable[Iterable[str | float | None]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: str | float | None) -> str:
    if isinstance(value, int):
        return str(value).lower()
    if not isinstance(value, str):
        return "" if value is None else f"{value:.10g}"
    return as_text(value)
