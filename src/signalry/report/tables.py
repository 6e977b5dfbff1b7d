"""Tables, and their export to CSV."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import ClassVar

from signalry.core.spreadsheet import csv_text
from signalry.records.analysis import Display
from signalry.records.comparison import p_text

_LONGEST = 300  # characters in a label, which is wrapped


@dataclass(frozen=True)
class Number:
    """A figure, with its standard deviation over runs or its 95% interval."""

    value: float
    digits: int = 2
    deviation: float | None = None
    interval: tuple[float, float] | None = None
    deviation_digits: int | None = None

    @classmethod
    def mean(
        cls, values: Sequence[float | None], *, percent: bool = False, digits: int | None = None
    ) -> "Number | None":
        """Undefined unless every value is defined, so that no run is silently left out."""
        known = [value * (100 if percent else 1) for value in values if value is not None]
        if not known or len(known) < len(values):
            return None
        digits = (1 if percent else 2) if digits is None else digits
        return cls(fmean(known), digits, stdev(known) if len(known) > 1 else None)

    @classmethod
    def of(cls, display: Display, *values: float | None) -> "Number | None":
        """A metric's value, or the mean of its values, in its own format."""
        return cls.mean(values, percent=display.percent, digits=display.digits)

    @property
    def bounds(self) -> tuple[float, float] | None:
        if self.deviation is None:
            return self.interval
        return self.value - self.deviation, self.value + self.deviation

    @property
    def shown(self) -> str:
        return f"{self.value:z,.{self.digits}f}"

    def __str__(self) -> str:
        return f"{self.shown} {self.spread}".strip()

    @property
    def spread(self) -> str:
        if self.deviation is not None:
            return f"({self.deviation:.{self.deviation_digits or self.digits}f})"
        if self.interval:
            return "[{:z,.{n}f}, {:z,.{n}f}]".format(*self.interval, n=self.digits)
        return ""


class PValue(Number):
    @property
    def shown(self) -> str:
        return p_text(self.value)


Cell = str | Number | None  # None is undefined; a note says why


def number(
    value: float | None,
    digits: int = 2,
    interval: tuple[float, float] | None = None,
    *,
    scale: float = 1,
) -> Number | None:
    if value is None:
        return None
    bounds = (interval[0] * scale, interval[1] * scale) if interval else None
    return Number(value * scale, digits, interval=bounds)


def p_value(p: float | None) -> PValue | None:
    return None if p is None else PValue(p)


def short(words: object) -> str:
    """A label. One that is too long even to wrap keeps both ends, where such names differ."""
    whole, half = str(words), _LONGEST // 2
    return whole if len(whole) <= _LONGEST else f"{whole[:half]} ... {whole[-half:]}"


@dataclass
class Table:
    kind: ClassVar[str] = "table"
    title: str
    caption: str
    columns: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    keys: int | None = None  # how many columns name a row, if not those before the first number

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(c, str) and c for c in cells) for cells in self.by_column]

    @property
    def by_column(self) -> list[list[Cell]]:
        return [[row[place] for row in self.rows] for place in range(len(self.columns))]

    def csv(self) -> str:
        """Unrounded numbers, with deviations and intervals in columns of their own."""
        columns: list[Sequence[str | float | None]] = []
        for name, cells in zip(self.columns, self.by_column, strict=True):
            columns.append([name, *(c.value if isinstance(c, Number) else c for c in cells)])
            deviations = [getattr(cell, "deviation", None) for cell in cells]
            if any(deviation is not None for deviation in deviations):
                columns.append([f"{name} SD", *deviations])
            intervals = [getattr(cell, "interval", None) for cell in cells]
            if any(intervals):
                for end, word in enumerate(("low", "high")):
                    columns.append([f"{name} {word}", *(i[end] if i else None for i in intervals)])
        return csv_text(zip(*columns, strict=True))


def reasons(undefined: Sequence[tuple[str, str]]) -> list[str]:
    """Notes from pairs of a figure's name and why it is undefined, one for each reason."""
    names: dict[str, dict[str, None]] = {}
    for name, reason in undefined:
        names.setdefault(reason, {})[name] = None
    return [f"Undefined ({', '.join(each)}): {reason}." for reason, each in names.items()]
