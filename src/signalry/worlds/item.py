"""Things to talk about: the checks of a table's or a user's items, and their attributes."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import inf
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL.Image import Image

from signalry.core import SignalryError
from signalry.formats import cells
from signalry.formats.tables import column_key
from signalry.worlds.registry import MAX_ALL_VALUES

MAX_ITEMS = 2_000_000
CLASS = "class"  # the attribute that holds an item's class, in worlds of classes

MAX_VALUES = 100  # of one attribute
_MOST_UNIQUE = 10  # up to this many items may all differ in an attribute by chance
_LEAVE_OUT = (
    "leave it out (in a table, begin its name with #; or name it image if it holds paths, or "
    "feature_1, feature_2 and so on if agents are to see its numbers)"
)


@dataclass(frozen=True)
class Item:
    """Agents are shown its `features` if it has them, or else its `image`, or else its attributes.

    `description` is one or several ways to describe it in English, for the simulated partner.
    """

    name: str
    attributes: Mapping[str, str | int | float | bool] = field(default_factory=dict)
    image: str | PathLike[str] | Image | None = None
    features: ArrayLike | None = None
    description: str | Sequence[str] | None = None


@dataclass(frozen=True)
class Attributes:
    """The items' attributes, sorted so that the order of rows and columns changes nothing."""

    names: list[str]
    values: list[list[str]]  # of each attribute
    codes: NDArray[np.int64]  # (items, attributes), into `values`

    @classmethod
    def single(cls, name: str, given: Sequence[str]) -> "Attributes":
        """One attribute, from each item's value."""
        values, codes = np.unique(np.array(given, object), return_inverse=True)
        return cls([name], [values.tolist()], codes[:, None])

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.values))

    @property
    def places(self) -> NDArray[np.int64]:
        """(items, attributes): where each item's one-hot vector has its ones."""
        return np.asarray(self.codes + np.cumsum([0, *self.sizes[:-1]]))

    def find(self, name: str, value: str, source: str) -> tuple[int, int]:
        """The numbers of an attribute and of its value, however a user has spelled them."""
        keys = list(map(column_key, self.names))
        if column_key(name) not in keys:
            raise SignalryError(
                f"{source}: there is no attribute {name.strip()!r:.60}; there are "
                f"{', '.join(self.names):.200}"
            )
        column = keys.index(column_key(name))
        values = list(map(_value, self.values[column]))
        if _value(value) not in values:
            raise SignalryError(
                f"{source}: no item has {self.names[column]}={value.strip():.60}; its values are "
                f"{', '.join(self.values[column]):.200}"
            )
        return column, values.index(_value(value))

    def lines(self, item: int) -> list[str]:
        parts = zip(self.names, self.values, self.codes[item], strict=True)
        return [f"{name}: {values[code]}" for name, values, code in parts]

    def formulas(self) -> list[str]:
        """For each row, the concept that names all its values, like "form=cup and size=big"."""
        columns = zip(self.names, self.values, self.codes.T, strict=True)
        words = [np.array([f"{name}={v}" for v in own], object)[c] for name, own, c in columns]
        return list(map(" and ".join, zip(*words, strict=True)))

    def one_hot(self) -> NDArray[np.float32]:
        pairs = zip(self.codes.T, self.values, strict=True)
        return np.concatenate([np.eye(len(own), dtype=np.float32)[c] for c, own in pairs], axis=1)


def checked_items(items: Iterable[Item], source: str) -> list[Item]:
    """Checks that the items are alike, and sorts them by name."""
    found = list(islice(items, MAX_ITEMS + 1))
    if not 2 <= len(found) <= MAX_ITEMS:
        raise SignalryError(f"{source} should have from 2 to {MAX_ITEMS:,} items")
    names: set[str] = set()
    for item in found:
        if not isinstance(item, Item) or not isinstance(item.name, str):
            raise SignalryError(f"{source}: {item!r:.60} should be an Item with a text as its name")
        description = item.description or ""
        texts = description if isinstance(description, list | tuple) else [description]
        if not all(isinstance(text, str) for text in texts):
            raise SignalryError(f"{source}: the description of {item.name!r:.60} should be text")
        if not isinstance(item.image, str | PathLike | Image | None):
            raise SignalryError(
                f"{source}: the image of {item.name!r:.60} should be a path or a Pillow image"
            )
        if item.name in names:
            raise SignalryError(f"{source}: two items are named {item.name!r:.60}; rename one")
        names.add(item.name)
        if differing := _parts(item) ^ _parts(found[0]):
            raise SignalryError(
                f"{source}: only one of {found[0].name!r:.60} and {item.name!r:.60} has "
                f"{min(differing)}; give it to every item or to none"
            )
    return sorted(found, key=lambda item: item.name)


def vectors_of(
    items: Sequence[Item], attributes: Attributes, source: str
) -> NDArray[np.float32] | None:
    """What agents see of each item. None if they see its image."""
    if items[0].features is not None:
        return _vectors(items, source)
    if items[0].image is not None:
        return None
    if not attributes.names:
        raise SignalryError(f"{source} has no images, no features and no attribute that varies")
    return attributes.one_hot()


def take_counts(
    items: Iterable[Item], column: str, source: str
) -> tuple[list[Item], dict[str, float]]:
    """The items without the attribute that holds their frequencies, and those by their names."""
    rest, counts = [], {}
    for item in islice(items, MAX_ITEMS + 1):
        own = dict(getattr(item, "attributes", {}))
        key = next((key for key in own if column_key(key) == column_key(column)), None)
        if key is None:
            raise SignalryError(
                f"frequencies = {column!r:.60}: it should be 'uniform', 'zipf', or an attribute of "
                f"every item of {source}, such as {', '.join(own) or 'a column of counts':.200}"
            )
        given = own.pop(key)
        try:
            count = float(cells.attribute(str(given)))
        except (cells.CellError, ValueError, OverflowError):
            count = inf
        if not 0 <= count < 1e30:
            raise SignalryError(
                f"{source}: the {key} of {item.name!r:.60} is {given!r:.60}; a frequency should be "
                "a number of 0 or more, like 1234.5"
            )
        rest.append(replace(item, attributes=own))
        counts[item.name] = count
    return rest, counts


def _parts(item: Item) -> set[str]:
    given = {"an image": item.image, "features": item.features}
    parts = {part for part, value in given.items() if value is not None}
    return parts | {f"the attribute {name!r}" for name in item.attributes}


def attributes_of(items: Sequence[Item], source: str, *, own_concepts: bool) -> Attributes:
    """Attributes with only one value are left out, since no concept can be made of them."""
    # If neither concepts nor agents' inputs are made of attributes, they may be anything.
    free = own_concepts and not (items[0].image is None and items[0].features is None)
    names, values, columns = [], [], []
    for name in sorted(items[0].attributes):
        given = [str(item.attributes[name]) for item in items]
        spelled = {text: _value(text) for text in set(given)}
        own = sorted(set(spelled.values()))
        if len(own) > MAX_VALUES and not free:
            raise SignalryError(
                f"{source}: the attribute {name!r} has {len(own):,} values, and the limit is "
                f"{MAX_VALUES}; group them into a few, or {_LEAVE_OUT}"
            )
        if 1 < len(own) <= MAX_VALUES:
            names.append(name)
            values.append(own)
            codes = {text: own.index(value) for text, value in spelled.items()}
            columns.append(list(map(codes.__getitem__, given)))
    if (count := sum(map(len, values))) > MAX_ALL_VALUES:
        raise SignalryError(
            f"{source}: the attributes have {count:,} values in all, and the limit is "
            f"{MAX_ALL_VALUES:,}; leave some out"
        )
    # A column of notes or measurements would fill the world with concepts of one item each.
    unique = [name for name, own in zip(names, values, strict=True) if len(own) == len(items)]
    if unique and len(items) > _MOST_UNIQUE and len(names) > 1 and not own_concepts:
        raise SignalryError(
            f"{source}: no two items have the same {unique[0]!r}, so it makes no concepts; group "
            f"its values into a few, or {_LEAVE_OUT}"
        )
    return Attributes(names, values, np.array(columns, np.int64).reshape(-1, len(items)).T)


def _value(text: str) -> str:
    """Normalises a value, so that Red equals red and 3 equals 3.0."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split()).removesuffix(".")
    try:
        return str(cells.symbol(str(cells.attribute(text))))
    except cells.CellError:
        return text


def _vectors(items: Sequence[Item], source: str) -> NDArray[np.float32]:
    rows: list[NDArray[np.float32]] = []
    for item in items:
        try:
            with np.errstate(over="ignore"):
                rows.append(row := np.asarray(item.features, np.float32))
            if row.ndim != 1 or not row.size or not np.isfinite(row).all():
                raise ValueError("they should be a flat list of finite numbers")
            if len(row) != len(rows[0]):
                raise ValueError(f"it has {len(row)}, and {items[0].name!r:.60} {len(rows[0])}")
        except (TypeError, ValueError) as error:
            raise SignalryError(f"{source}: the features of {item.name!r:.60}: {error}") from None
    return np.stack(rows)
