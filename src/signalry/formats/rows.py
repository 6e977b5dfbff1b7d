"""A language that is already in memory, as a pandas DataFrame or as rows."""

from collections.abc import Iterable, Mapping
from itertools import chain
from math import isnan
from typing import Any

from signalry.core import SignalryError
from signalry.formats.tables import Table
from signalry.formats.tables.keyed import frame_table, keyed_table
from signalry.records.analysis import FileReading
from signalry.records.trial import Trial

_ROW_KINDS = "a dict, a (message, meaning) pair or a Trial"


def open_rows(data: Any) -> Table:
    """Iterates over `data` only once, so it may be a generator."""
    if hasattr(data, "itertuples"):  # a DataFrame, recognised without importing pandas
        return frame_table("the DataFrame", FileReading(format="dataframe"), data, "")
    if not isinstance(data, Iterable):
        raise SignalryError(
            f"cannot analyze {data!r:.60}; give a file, a run, a DataFrame, or rows that are "
            f"each {_ROW_KINDS}"
        )
    numbered = ((number, _cells(row, number)) for number, row in enumerate(data, 1))
    if (first := next(numbered, None)) is None:
        raise SignalryError("the data has no rows; it should hold a message in each")
    how = FileReading(format="rows")
    return keyed_table("the data", how, first[1], lambda: chain([first], numbered), "row")


def _cells(row: Any, number: int) -> Mapping[Any, Any]:
    if isinstance(row, Trial):
        row = {name: "" if value is None else value for name, value in vars(row).items()}
    elif hasattr(row, "_asdict"):
        row = row._asdict()
    elif isinstance(row, tuple | list) and len(row) == 2:
        row = {"message": row[0], "meaning": row[1]}
    elif not isinstance(row, Mapping):
        raise SignalryError(f"row {number} is {row!r:.60}; it should be {_ROW_KINDS}")
    # pandas reads an empty cell as NaN.
    return {key: "" if isinstance(v, float) and isnan(v) else v for key, v in row.items()}
