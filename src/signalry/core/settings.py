"""The base of every group of settings, when each applies, and messages for bad ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from signalry.core.errors import SignalryError


class Settings(BaseModel):
    """Immutable, strictly typed, and closed to unknown keys.

    The docstring under a setting is its entry in docs/settings.md, which scripts/reference.py
    writes. A stored config lacks a setting that was added later. If it ran under another value
    than the default, `experiments/migration/` gives that value.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


@dataclass(frozen=True)
class When:
    """A condition without which a setting, or a whole table of them, has no effect.

    It stands in the annotation, as in `temperature: Annotated[float, _GUMBEL]`. `text` completes
    "it applies only", in the warning and in the manual. `holds` is given the whole config, since a
    setting often depends on those of another table.
    """

    text: str
    holds: Callable[[Any], object]


S = TypeVar("S", bound=Settings)

_SPELLINGS = {"string_type": ", in quotes", "list_type": ", in square brackets"}


def parse(kind: type[S], values: dict[str, Any], source: str) -> S:
    """Validates `values`, which came from `source`."""
    try:
        return kind.model_validate(python_number(values))
    except ValidationError as error:
        faults = "; ".join(_explain(kind, fault) for fault in error.errors())
        raise SignalryError(f"{source}: {faults}") from None


def python_number(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's, inside lists and tables too."""
    if isinstance(value, dict):
        return {key: python_number(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(python_number, value))
    return value.tolist() if type(value).__module__ in ("numpy", "torch") else value


def conditions(kind: type[Settings]) -> dict[str, list[When]]:
    """When each setting applies, by its dotted name. Its table's conditions come first."""
    found: dict[str, list[When]] = {}
    for name, field in kind.model_fields.items():
        own = [mark for mark in field.metadata if isinstance(mark, When)]
        if isinstance(field.default, Settings):
            inside = conditions(type(field.default))
            found |= {f"{name}.{key}": own + inner for key, inner in inside.items()}
        else:
            found[name] = own
    return found


def keys(kind: type[Settings]) -> list[str]:
    """The dotted name of every setting."""
    return list(conditions(kind))


def unused(kind: type[Settings], config: object) -> Iterator[tuple[str, str]]:
    """The settings that have no effect under `config`, once for each condition that fails."""
    for key, needed in conditions(kind).items():
        for condition in needed:
            if not condition.holds(config):
                yield key, f"it applies only {condition.text}"


def flatten(values: dict[str, Any]) -> dict[str, Any]:
    """Nested tables as one table with dotted keys."""
    flat = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat.update({f"{name}.{key}": inner for key, inner in flatten(value).items()})
        else:
            flat[name] = value
    return flat


def nested(values: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested tables.

    >>> nested({"channel.kind": "none", "channel": {"length": 3}})
    {'channel': {'kind': 'none', 'length': 3}}
    """
    tables = (
        reduce(lambda inner, name: {name: inner}, reversed(key.split(".", 8)), value)
        for key, value in values.items()
    )
    return merge(*tables)


def merge(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key, inside nested tables too."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merge(merged[name], value) if both_tables else value
    return merged


def _keys_of_entry(kind: Any, place: tuple[int | str, ...]) -> list[str]:
    """The settings of the entry, in a list or table of settings, that `place` leads into."""
    for depth, name in enumerate(place):
        if (field := getattr(kind, "model_fields", {}).get(name)) is None:
            break
        kind = field.annotation
        entry = get_args(kind)[-1] if get_origin(kind) in (list, dict) else None
        if isinstance(entry, type) and issubclass(entry, Settings):
            start = ".".join(map(str, place[: depth + 2]))
            return [f"{start}.{key}" for key in entry.model_fields]
    return []


def _other_brackets(key: str, fault: ErrorDetails) -> str | None:
    """The fix for a table that was written as a list, or a list of tables as one table."""
    given, wanted = fault["input"], fault["type"]
    if wanted == "list_type" and isinstance(given, dict):
        return f"{key} is a list: in a config file, begin each entry with [[{key}]]"
    if wanted in ("model_type", "dict_type") and isinstance(given, list):
        inner = f", or each table in it with [{key}.NAME]" if wanted == "dict_type" else ""
        return f"{key} is a table, not a list: in a config file, begin it with [{key}]{inner}"
    return None


def _explain(kind: type[Settings], fault: ErrorDetails) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["type"] == "missing":
        return f"{key} is missing"
    if fix := _other_brackets(key, fault):
        return fix
    every = keys(kind) + _keys_of_entry(kind, fault["loc"])
    if fault["type"] == "model_type":
        inside = ", ".join(name for name in every if name.startswith(f"{key}."))
        return f"{key} is a table of settings, not one value: set {inside}"
    if fault["type"] != "extra_forbidden":
        rule = fault["msg"].replace("Input", "it", 1) + _SPELLINGS.get(fault["type"], "")
        return f"{key} = {fault['input']!r:.60}: {rule}"
    if (inner := fault["input"]) and isinstance(inner, dict):
        key = f"{key}.{next(iter(flatten(inner)))}"
    known = [name for name in (*every, *kind.model_fields) if name != key]
    misplaced = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    if guesses := misplaced or get_close_matches(key.lower(), known, n=1):
        return f"unknown setting {key!r}; did you mean {guesses[0]!r}?"
    return f"unknown setting {key!r}; the settings are {', '.join(keys(kind))}"
