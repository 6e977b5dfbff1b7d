"""The one reader of users' tables. It imports pandas only for a file that needs it."""

from signalry.formats.tables.header import NoHeaderError
from signalry.formats.tables.opening import open_table, read_rows
from signalry.formats.tables.table import Gap, Row, Table, TableOptions, column_key

__all__ = [
    "Gap",
    "NoHeaderError",
    "Row",
    "Table",
    "TableOptions",
    "column_key",
    "open_table",
    "read_rows",
]
