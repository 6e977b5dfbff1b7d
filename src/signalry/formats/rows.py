"""A language that is already in memory, as a pandas DataFrame or as rows."""

from collections.abc import Iterable, Mapping
from itertools import chain
from math import isnan
from typing import Any

from signalry.core import SignalryError
from signalry.formats.sources import Source, keyed_source
from signalry.records.trial import Trial

_ROW_KINDS = "a dict, a (message, meaning) pair or a Trial"


def open_rows(data: Any) -> Source:
    """Iterates over `data` only once, so it may be a generator."""
    if hasattr(data, "itertuples"):  # a DataFrame, recognised without importing pandas
        name, kind, rows = "the DataFrame", "dataframe", _frame_rows(data)
    elif isinstance(data, Iterable):
        name, kind, rows = "the data", "rows", data
    else:
        raise SignalryError(
            f"cannot analyze {data!r:.60}; give a file, a run, a DataFrame, or rows that are "
            f"each {_ROW_KINDS}"
        )
    numbered = ((number, _cells(row, number)) for number, row in enumerate(rows, 1))
    if (first := next(numbered, None)) is None:
        raise SignalryError(f"{name} has no rows; it should hold a message in each")
    return keyed_source(name, kind, first[1], lambda _: chain([first], numbered), place="row")


def _frame_rows(frame: Any) -> Iterable[Any]:
    if twice := list(frame.columns[frame.columns.duplicated()]):
        raise SignalryError(f"the DataFrame has two columns named {twice[0]!r}; rename one")
    names = list(frame.columns)
    for row in frame.astype(object).where(frame.notna(), "").itertuples(index=False, name=None):
        yield dict(zip(names, row, strict=True))


def _cells(row: Any, number: int) -> Mapping[Any, Any]:
    if isinstance(row, Trial):
        row = {name: value for name, value in vars(row).items() if value is not None}
    elif hasattr(row, "_asdict"):
        row = row._asdict()
    elif isinstance(row, tuple | list) and len(row) == 2:
        row = {"message": row[0], "meaning": row[1]}
    elif not isinstance(row, Mapping):
        raise SignalryError(f"row {number} is {row!r:.60}; it should be {_ROW_KINDS}")
    # pandas reads an empty cell as NaN.
    return {key: "" if isinstance(v, float) and isnan(v) else v for key, v in row.items()}
