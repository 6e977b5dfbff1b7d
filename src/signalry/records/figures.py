"""The tidy frame of figures, their means over seeds, and the differences between conditions."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel

from signalry.core import flatten

if TYPE_CHECKING:
    from pandas import DataFrame


class Figure(NamedTuple):
    """A row of the frame: one measure of one run or study."""

    condition: Hashable
    """What the runs of a group share, such as their name."""
    seed: Hashable
    """What tells the runs of a condition apart: a seed and a split seed."""
    system: str
    """In a study; otherwise empty."""
    round: int
    """A study's round, or a place on a curve; otherwise 0."""
    measure: str
    """A dotted name, such as "accuracy.seen"."""
    value: float | None
    low: float | None = None
    high: float | None = None
    """The 95% interval within this one run, if it has one."""
    undefined: str | None = None
    """Why the value is None."""


class Mean(NamedTuple):
    """One measure of one condition, system and round, over its seeds."""

    condition: Any
    system: str
    round: int
    measure: str
    n: int
    """How many seeds have this figure."""
    planned: int
    """How many seeds of the condition have any figure."""
    mean: float | None
    sd: float | None
    """The sample standard deviation; None for a single seed."""
    values: list[float | None]
    seeds: list[Any]
    undefined: str | None

    @property
    def by_seed(self) -> dict[Hashable, float | None]:
        return dict(zip(self.seeds, self.values, strict=True))


def figures(
    record: Mapping[str, Any],
    condition: Hashable = "",
    seed: Hashable = 0,
    system: str = "",
    round: int = 0,
) -> list[Figure]:
    """Each number and None in a nested record, with what its `intervals` and `undefined` say.

    >>> record = {"game": "ref", "ami": None, "accuracy": {"seen": 0.9}, "undefined": {"ami": "x"}}
    >>> [(one.measure, one.value, one.undefined) for one in figures(record)]
    [('ami', None, 'x'), ('accuracy.seen', 0.9, None)]
    """
    intervals, reasons = record.get("intervals", {}), record.get("undefined", {})
    found = []
    for name, value in flatten(dict(record)).items():
        if value is None or isinstance(value, int | float):
            low, high = intervals.get(name) or (None, None)
            why = reasons.get(name) if value is None else None
            found.append(Figure(condition, seed, system, round, name, value, low, high, why))
    return found


def tidy(rows: Iterable[Figure]) -> "DataFrame":
    """The frame, with a column for each field of `Figure`. An undefined number is NaN."""
    from pandas import DataFrame  # slow to import

    frame = DataFrame(list(rows), columns=list(Figure._fields), dtype=object)
    return frame.astype({"round": int, "value": float, "low": float, "high": float})


def over_seeds(frame: "DataFrame") -> list[Mean]:
    """The mean of each condition, system, round and measure, in the order in which they came.

    One undefined figure leaves its mean undefined, so that no run is silently left out.

    >>> runs = [{"a": 1, "b": 5}, {"a": 3, "b": None, "undefined": {"b": "no game"}}]
    >>> frame = tidy(row for seed, run in enumerate(runs) for row in figures(run, "ref", seed))
    >>> [(one.measure, one.n, one.mean, one.undefined) for one in over_seeds(frame)]
    [('a', 2, 2.0, None), ('b', 2, None, 'no game')]
    """
    frame = frame.assign(
        planned=frame.groupby("condition", sort=False)["seed"].transform("nunique"),
        shown=_with_none(frame["value"]),
    )
    table = frame.groupby(["condition", "system", "round", "measure"], sort=False).agg(
        n=("value", "size"),
        planned=("planned", "first"),
        known=("value", "count"),
        mean=("value", "mean"),
        sd=("value", "std"),
        values=("shown", list),
        seeds=("seed", list),
        undefined=("undefined", "first"),
    )
    table.loc[table.pop("known") < table["n"], ["mean", "sd"]] = float("nan")
    return [Mean(*row) for row in _with_none(table.reset_index()).itertuples(index=False)]


def _with_none(data: Any) -> Any:
    """Python's values, with None in place of NaN."""
    return data.astype(object).where(data.notna(), None)


def p_text(p: float) -> str:
    """A p-value to two significant digits. None is truly 0: that is a float's underflow.

    >>> p_text(0.0312), p_text(3e-18), p_text(0)
    ('0.031', '3e-18', '<1e-300')
    """
    return f"{p:.2g}" if p >= 1e-300 else "<1e-300"


class Difference(BaseModel):
    """One measure in the conditions A and B."""

    measure: str
    a: float | None = None
    b: float | None = None
    """The means of the values that the test rests on."""
    difference: float | None = None
    """A minus B."""
    interval: tuple[float, float] | None = None
    p: float | None = None
    """The 95% interval and two-sided p of a paired t test or, if not `paired`, of Welch's."""
    over: Literal["seed"] = "seed"
    """What the interval counts as a sample."""
    paired: bool = False
    n: tuple[int, int] = (0, 0)
    """How many seeds of A, and of B."""
    undefined: str | None = None

    @property
    def sample(self) -> str:
        counts = (
            f"{self.n[0]:,} paired" if self.paired else "{:,} and {:,} unpaired".format(*self.n)
        )
        return f"{counts} {self.over}s"


class Comparison(BaseModel):
    a: str
    b: str
    partner: str | None = None
    """Who the systems played with: "simulated" for studies, and None for runs."""
    differences: list[Difference]
    notes: list[str] = []

    def __getitem__(self, measure: str) -> Difference:
        return {row.measure: row for row in self.differences}[measure]

    def to_frame(self) -> "DataFrame":
        """A row for each measure."""
        from pandas import DataFrame

        return DataFrame(list(map(dict, self.differences)))
