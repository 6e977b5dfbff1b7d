"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable


def csv_text(rows: Iterable[Iterable[str | float | None]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: str | float | None) -> str:
    if isinstance(value, int):
        return str(value).lower()
    if not isinstance(value, str):
        return "" if value is None else f"{value:.10g}"
    # A spreadsheet would run such a cell as a formula.
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
