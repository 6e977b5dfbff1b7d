"""Differences between two conditions. None means undefined: see `undefined`."""

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

if TYPE_CHECKING:
    from pandas import DataFrame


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
