"""Every table of results, built once for the terminal and for a report's HTML, CSV and LaTeX.

`runs`, `studies`, `repetitions`, `sweeps` and `languages` build tables from results. Commands load
them, so only `latex` may import pandas.
"""

from signalry.report.tables.table import (
    Cell,
    Number,
    Table,
    count,
    number,
    p_value,
    percent,
    reasons,
    short,
)

__all__ = ["Cell", "Number", "Table", "count", "number", "p_value", "percent", "reasons", "short"]
