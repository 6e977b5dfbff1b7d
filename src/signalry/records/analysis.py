"""The figures that describe a language. None means undefined: see `undefined`."""

from pydantic import BaseModel


class Reading(BaseModel):
    """How the source was understood."""

    format: str
    message: str
    """The column of messages."""
    meaning: list[str]
    group: str | None = None
    symbols: str
    """What a message was split into: numbers, words or letters."""
    eos: int | str | None = None
    keep_tail: bool = False


class Conventions(BaseModel):
    """The options of `signalry.metrics` that the figures were computed with."""

    unit: str
    weighting: str
    normalizer: str
    edit_scale: str
    method: str
    max_rows: int | None
    resamples: int
    seed: int


class TopsimDetails(BaseModel):
    rows: int
    """How many rows the topsim rests on."""
    exact: bool
    """False if those are a random sample."""
    interval: tuple[float, float] | None
    """The 95% bootstrap interval."""
    p_value: float | None
    """Of the one-sided Mantel test."""
    resampled_rows: int
    """How many rows the bootstrap and the test used."""


class Figures(BaseModel):
    rows: int
    distinct_messages: int
    distinct_meanings: int | None
    message_entropy: float
    meaning_entropy: float | None
    entropy: float | None
    """H(M|C)."""
    mutual_information: float | None
    ami: float | None
    topsim: dict[str, float | None]
    """For each distance between meanings."""
    topsim_details: dict[str, TopsimDetails]
    """For each topsim that is defined."""
    posdis: float | None
    bosdis: float | None
    message_length: float
    vocabulary_size: int
    vocabulary: dict[str, int]
    """How often each symbol occurs, the commonest first."""
    undefined: dict[str, str]
    """The reason for each figure that is None, by its dotted name."""


class Analysis(Figures):
    """The figures of all rows together, and of each group."""

    groups: dict[str, Figures]
    source: str
    reading: Reading
    conventions: Conventions
    notes: list[str]
    """What a reader of the figures should know."""
