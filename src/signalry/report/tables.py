"""Tables, and their exports to CSV and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import ClassVar

from signalry.core.spreadsheet import csv_text
from signalry.records.analysis import Display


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

    @property
    def spread(self) -> str:
        if self.deviation is not None:
            return f"({self.deviation:.{self.deviation_digits or self.digits}f})"
        if self.interval:
            return "[{:z,.{n}f}, {:z,.{n}f}]".format(*self.interval, n=self.digits)
        return ""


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


@dataclass
class Table:
    kind: ClassVar[str] = "table"
    title: str
    caption: str
    columns: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(cell, str) and cell for cell in cells) for cells in self._cells]

    @property
    def _cells(self) -> list[list[Cell]]:
        return [[row[place] for row in self.rows] for place in range(len(self.columns))]

    def csv(self) -> str:
        """Unrounded numbers, with deviations and intervals in columns of their own."""
        columns: list[Sequence[str | float | None]] = []
        for name, cells in zip(self.columns, self._cells, strict=True):
            columns.append([name, *(c.value if isinstance(c, Number) else c for c in cells)])
            deviations = [getattr(cell, "deviation", None) for cell in cells]
            if any(deviation is not None for deviation in deviations):
                columns.append([f"{name} SD", *deviations])
            intervals = [getattr(cell, "interval", None) for cell in cells]
            if any(intervals):
                for end, word in enumerate(("low", "high")):
                    columns.append([f"{name} {word}", *(i[end] if i else None for i in intervals)])
        return csv_text(zip(*columns, strict=True))

    def latex(self) -> str:
        def line(cells: Sequence[Cell]) -> str:
            return "    " + " & ".join(map(_latex_cell, cells)) + r" \\"

        caption = _latex_text(" ".join([f"{self.title}.", self.caption, *self.notes]))
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}",
                r"\begin{table}",
                r"  \centering",
                rf"  \caption{{{caption}}}",
                rf"  \begin{{tabular}}{{{''.join('lr'[right] for right in self.numeric)}}}",
                r"    \toprule",
                line(self.columns),
                r"    \midrule",
                *map(line, self.rows),
                r"    \bottomrule",
                r"  \end{tabular}",
                "\\end{table}\n",
            ]
        )


def reasons(undefined: Sequence[tuple[str, str]]) -> list[str]:
    """Notes from pairs of a figure's name and why it is undefined, one for each reason."""
    names: dict[str, dict[str, None]] = {}
    for name, reason in undefined:
        names.setdefault(reason, {})[name] = None
    return [f"Undefined ({', '.join(each)}): {reason}." for reason, each in names.items()]


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # or they would be options of `\\`
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _latex_cell(cell: Cell) -> str:
    if isinstance(cell, Number):
        return f"{cell.shown} {cell.spread}".strip().replace("-", "$-$")
    return "--" if cell is None else _latex_text(cell)
