"""A sweep's table, and its files. None means undefined: see `undefined`."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from signalry.core import Format, reading, write
from signalry.core.spreadsheet import csv_text

FORMAT = Format("sweep", 1)
SUFFIX = ".sweep.json"
MOST_RUNS_FOR_EXACT_P = 7

Command = Literal["train", "learn"]
Value = bool | int | float | str | None
Condition = dict[str, Value]


class Row(BaseModel):
    """One measure in one condition, over its seeds."""

    condition: Condition
    measure: str
    n: int
    """Runs that have a result."""
    planned: int
    """Runs that should have one. The others failed or have not finished."""
    mean: float | None
    sd: float | None
    """The sample standard deviation; None for a single run."""
    values: list[float | None]
    undefined: str | None


class Trend(BaseModel):
    """Spearman's test of a measure against a numeric setting, over single runs."""

    along: str
    condition: Condition
    """What is held fixed."""
    measure: str
    n: int
    rho: float | None
    p: float | None
    """Two-sided: over all orders of a few runs, or else by the t approximation."""
    undefined: str | None


class Member(BaseModel):
    """A run or study of a sweep."""

    path: str
    """From the sweep's folder."""
    settings: Condition
    status: Literal["finished", "unfinished", "failed"]
    error: str | None


class SweepResults(BaseModel):
    name: str
    command: Command
    settings: dict[str, Any]
    """Those that were given to all its runs."""
    partner: str | None
    """Who the systems of studies played with: simulated."""
    table: list[Row]
    trends: list[Trend]
    runs: list[Member]

    @property
    def failed(self) -> list[Member]:
        return [run for run in self.runs if run.status == "failed"]

    @property
    def columns(self) -> list[str]:
        """The names in each row's condition."""
        return list(self.table[0].condition)

    def csv(self) -> str:
        partner = {"partner": self.partner} if self.partner else {}
        rows = [
            row.condition | partner | row.model_dump(exclude={"condition", "values"})
            for row in self.table
        ]
        return csv_text([rows[0], *(row.values() for row in rows)])


Entry = TypeVar("Entry", Row, Trend)


def by_condition(rows: Iterable[Entry]) -> list[tuple[Condition, dict[str, Entry]]]:
    """The wide form of tidy rows: each condition with its rows, by measure."""
    wide: dict[str, tuple[Condition, dict[str, Entry]]] = {}
    for row in rows:
        wide.setdefault(repr(row.condition), (row.condition, {}))[1][row.measure] = row
    return list(wide.values())


def is_accuracy(measure: str) -> bool:
    return measure.startswith("accuracy.") or measure.endswith(("comprehension", "generation"))


def heading(measure: str, *, percent: bool = True) -> str:
    """A measure's name for readers."""
    words = measure.removeprefix("accuracy.").replace(".", " ").replace("_", " ").capitalize()
    name = {"entropy": "H(M|C)", "ami": "AMI", "snd": "SND"}.get(measure, words)
    return name.replace("Held out", "Held-out") + " %" * (percent and is_accuracy(measure))


def spelled(value: Value) -> str:
    return "unset" if value is None else value if isinstance(value, str) else json.dumps(value)


def described(condition: Mapping[str, Value]) -> str:
    return ", ".join(f"{key}={spelled(value)}" for key, value in condition.items())


def write_sweep(path: Path, results: SweepResults) -> None:
    write(path.with_suffix(".csv"), results.csv().encode("utf-8-sig"))
    write(path, json.dumps(FORMAT.stamp | results.model_dump(mode="json"), indent=2) + "\n")


def read_sweep(path: Path) -> SweepResults:
    with reading(path, "a sweep's results"):
        return SweepResults.model_validate(FORMAT.check(json.loads(path.read_bytes()), path))
