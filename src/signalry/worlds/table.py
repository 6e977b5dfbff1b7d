"""A table of items: a row for each, and a column for each attribute."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from signalry.core import SignalryError, reading
from signalry.formats import cells
from signalry.formats.delimited import (
    A_TABLE,
    HEADER_WITHIN,
    SEPARATORS,
    Row,
    column_key,
    read_rows,
)
from signalry.worlds.attributes import MAX_VALUES
from signalry.worlds.item import MAX_ITEMS, Item
from signalry.worlds.stimuli import ItemStimuli
from signalry.worlds.world import World, dataset_of

if TYPE_CHECKING:
    from signalry.worlds.concepts.scheme import Split
    from signalry.worlds.dataset import Dataset

NAME_COLUMNS = ("name", "item", "id")
IMAGE_COLUMNS = ("image", "image_path", "image_file", "path", "file", "filename", "file_name")
_KNOWN = (*NAME_COLUMNS, *IMAGE_COLUMNS, "features")
_FEATURE = re.compile(r"features?_?(\d+)")
# What R, pandas and spreadsheets write in place of a value. Each would be misread as a category.
_NO_VALUE = re.compile(r"NA|NaN|nan|#N/A|#[A-Z/0]+[!?]")
_NUMBER = re.compile(r"[^\s,;|\[\]()]+")
# As in "0,5 1,25": if something else separates the numbers, their commas are decimal commas.
_DECIMAL_COMMAS = re.compile(r"(?=.*\d,\d)(?=.*\d[\s;|]+[-+\d])", re.DOTALL)


class ItemTable(World):
    data: Path

    def items(self) -> Iterator[Item]:
        return read_items(self.data)

    def open_dataset(self, split: "Split") -> "Dataset":
        items = list(islice(read_items(self.data, descriptions=split.descriptions), MAX_ITEMS + 1))
        kinds = {item.description for item in items}
        if 1 < len(kinds) <= min(MAX_VALUES, len(items) // 2) and not items[0].attributes:
            # With nothing else to make concepts of, items that share a description are one kind.
            items = [
                replace(item, attributes={"description": str(item.description)}) for item in items
            ]
        return dataset_of(items, None, split, str(self.data))


def open_stimuli(data: Path) -> ItemStimuli:
    return ItemStimuli(data, read_items(data))


def read_items(path: Path, *, descriptions: bool = True) -> Iterator[Item]:
    """Every column is an attribute but the known ones, and those whose names begin with #."""
    for number, row in enumerate(read_rows(path, [_header_column(path)])):
        if not number:
            used = [column for column in row.cells if not column.startswith("#")]
            described = descriptions and "description" in used
            if described:
                used.remove("description")  # its cells may be empty
            numbered = [column for column in used if _FEATURE.fullmatch(column)]
            attributes = [column for column in used if column not in (*_KNOWN, *numbered)]
            numbered.sort(key=lambda column: int(re.sub(r"\D", "", column)))
            image = next((key for key in IMAGE_COLUMNS if key in used), None)
            naming = next((key for key in NAME_COLUMNS if key in used), image)
        if empty := [column for column in used if not row.cells[column]]:
            raise SignalryError(
                f"{path}, line {row.line}: {empty[0]} is empty; fill it in, remove the row, or "
                "begin the column's name with # to leave it out"
            )
        if marked := [column for column in attributes if _NO_VALUE.fullmatch(row.cells[column])]:
            raise SignalryError(
                f"{path}, line {row.line}: {marked[0]} is {row.cells[marked[0]]!r:.60}, which "
                "marks a missing value; fill it in, remove the row, or spell out the category"
            )
        yield Item(
            row.cells[naming] if naming else f"item {number + 1}",
            {column: row.cells[column] for column in attributes},
            _image(row, image, path) if image else None,
            _features(row, numbered, path) if numbered or "features" in used else None,
            row.cells["description"] or None if described else None,
        )


def _header_column(path: Path) -> str:
    """The name of one column, by which `read_rows` can find the header below any title lines."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet") or path.is_dir():
        raise SignalryError(f"data: {path} is not a CSV or TSV file; save the table as CSV UTF-8")
    with reading(path, A_TABLE, csv.Error), path.open(encoding="utf-8-sig") as file:
        lines = [
            (separator, list(map(column_key, next(csv.reader([line], delimiter=separator)))))
            for line in islice(file, HEADER_WITHIN)
            for separator in SEPARATORS
        ]
    if known := next((key for _, keys in lines for key in keys if key in _KNOWN), None):
        return known
    # Otherwise the header is the first line of the usual width. An index column has no name.
    widths = [(separator, sum(map(bool, keys[1:]))) for separator, keys in lines]
    counts = Counter(width for width in widths if width[1])
    if not counts:
        raise SignalryError(f"{path} needs a header with two columns or more, such as name,colour")
    usual, least = max(counts, key=lambda width: (counts[width], width[0] != ","))
    wide = (separator == usual and width >= least for separator, width in widths)
    _, header = next(compress(lines, wide))
    return next(filter(None, reversed(header)))


def _image(row: Row, column: str, table: Path) -> Path:
    # A table that was made on Windows has backslashes.
    path = table.parent / row.cells[column].replace("\\", "/")
    with reading(table, f"a table of items (line {row.line})"):
        if not path.is_file():
            raise SignalryError(
                f"{table}, line {row.line}: there is no image {path}; a path starts from the "
                "table's folder"
            )
    return path


def _features(row: Row, numbered: list[str], table: Path) -> NDArray[np.float64]:
    try:
        if numbered:
            texts = [row.cells[column] for column in numbered]
            return np.array([cells.attribute(t) if "," in t else t for t in texts], np.float64)
        text = row.cells["features"]
        text = text.replace(",", ".") if _DECIMAL_COMMAS.match(text) else text
        return np.array(_NUMBER.findall(text), np.float64)
    except ValueError as error:
        raise SignalryError(
            f"{table}, line {row.line}: {str(error)[:100]}; write features as numbers like 1234.5"
        ) from None
