"""The one reader of users' tables. It imports pandas only where that is needed."""

from signalry.formats.tables.header import NoHeaderError
from signalry.formats.tables.opening import Row, open_table, read_rows
from signalry.formats.tables.table import NA, Table, TableOptions, column_key

__all__ = [
    "NA",
    "NoHeaderError",
    "Row",
    "Table",
    "TableOptions",
    "column_key",
    "open_table",
    "read_rows",
]
