"""The base of built-in metrics and of users' own, and the function that computes them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from math import isfinite
from typing import Any, NamedTuple, SupportsFloat

from signalry.core.code import Configurable
from signalry.metrics.labels import Coded, UndefinedError
from signalry.records.analysis import Display

MESSAGES, MEANINGS, BOTH = ("messages",), ("meanings",), ("messages", "meanings")


class Metric(Configurable):
    """One number that describes a language. A subclass defines `__call__`, and may set these:

    name : its key in JSON and CSV. The default is the class's name in snake_case
    title : its heading in tables and charts. The default is its name in words
    needs : ("messages",) if it can be computed without meanings
    format : ".3f" shows three decimals, and ".1%" a percentage with one
    """

    needs: Sequence[str] = BOTH
    format: str = ".3f"

    @cached_property
    def name(self) -> str:
        return re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", type(self).__name__).lower()

    @cached_property
    def title(self) -> str:
        return self.name.replace("_", " ").strip().capitalize()

    def __call__(self, messages: Any, meanings: Any) -> float:
        """Takes two lists of equal length: tuples of symbols, and tuples of attributes.

        `meanings` is None if there are none. Raise `UndefinedError` if there is no value.
        """
        raise NotImplementedError("define __call__(self, messages, meanings)")

    def _evaluate(self, said: Coded, meant: Coded | None, options: Mapping[str, Any]) -> float:
        """A fault in a user's metric must not cost them the other figures."""
        try:
            value: Any = self(said.rows(), meant and meant.rows())
            number = float(value) if isinstance(value, SupportsFloat) else None
        except UndefinedError:
            raise
        except Exception as error:
            raise UndefinedError(f"it raised {error!r:.200}") from error
        if number is None or not isfinite(number):
            raise UndefinedError(f"it returned {value!r:.60}, which is not a finite number")
        return number


class FunctionMetric(Metric):
    """A plain function of messages and meanings, which gives the metric its name."""

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        inner = function.func if isinstance(function, partial) else function
        self.function = function
        self.name = getattr(inner, "__name__", type(inner).__name__).strip("<>")

    def __call__(self, messages: Any, meanings: Any) -> float:
        return self.function(messages, meanings)


class Measured(NamedTuple):
    """Figures of a language, a test or a round, by name."""

    values: dict[str, Any]
    undefined: dict[str, str]  # the reason for each value that is None, by its dotted name

    @classmethod
    def unavailable(cls, metrics: Iterable[Metric], reason: str) -> "Measured":
        names = [metric.name for metric in metrics]
        return cls(dict.fromkeys(names), dict.fromkeys(names, reason))

    def plus(self, other: "Measured") -> "Measured":
        return Measured(self.values | other.values, self.undefined | other.undefined)

    @property
    def record(self) -> dict[str, Any]:
        """In the form that results have."""
        return self.values | {"undefined": self.undefined}


def compute(
    metrics: Iterable[Metric], messages: Coded, meanings: Coded | None, **options: Any
) -> Measured:
    """`options` are those of the built-in functions, such as `unit`."""
    found = Measured({}, {})
    for metric in metrics:
        try:
            if meanings is None and "meanings" in metric.needs:
                raise UndefinedError("there are no meanings")
            found.values[metric.name] = metric._evaluate(messages, meanings, options)
        except UndefinedError as reason:
            found.values[metric.name], found.undefined[metric.name] = None, str(reason)
    return found


def displays(metrics: Iterable[Metric]) -> dict[str, Display]:
    return {metric.name: Display(title=metric.title, format=metric.format) for metric in metrics}
