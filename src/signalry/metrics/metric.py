"""Built-in metrics and users' own: their base, and how they are named, checked and computed."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from math import isfinite
from typing import Any, NamedTuple, SupportsFloat

from signalry.core import SignalryError
from signalry.core.code import Configurable, create, is_own, named
from signalry.metrics.information import (
    adjusted_mutual_information,
    bosdis,
    conditional_entropy,
    entropy,
    mutual_information,
    posdis,
)
from signalry.metrics.labels import Coded, Column, UndefinedError, code, noting, sequences
from signalry.metrics.usage import message_length
from signalry.records.analysis import NUMBER_FORMAT, Display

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
        found.values[metric.name] = None
        with noting(found.undefined, metric.name):
            if meanings is None and "meanings" in metric.needs:
                raise UndefinedError("there are no meanings")
            found.values[metric.name] = metric._evaluate(messages, meanings, options)
    return found


def displays(metrics: Iterable[Metric]) -> dict[str, Display]:
    return {metric.name: Display(title=metric.title, format=metric.format) for metric in metrics}


@dataclass
class BuiltIn(Metric):
    name: str = field()
    title: str = field()
    function: Callable[..., float]
    needs: Sequence[str] = BOTH
    format: str = ".3f"
    options: Sequence[str] = ()  # the arguments of `analyze` that the function takes

    def __call__(self, messages: Any, meanings: Any, **options: Any) -> float:
        columns = {"messages": messages, "meanings": meanings}
        return self.function(*(columns[need] for need in self.needs), **options)

    def _evaluate(self, said: Coded, meant: Coded | None, options: Mapping[str, Any]) -> float:
        return self(said, meant, **{key: options[key] for key in self.options if key in options})


def _count_distinct(column: Column) -> int:
    return len(code(column).distinct)


def _count_symbols(messages: Column) -> int:
    return len(set(chain.from_iterable(sequences(code(messages).distinct))))


# A new metric needs a row here and a field in `Figures`. Topsim has a value for each distance.
_TABLE = (
    BuiltIn("rows", "Rows", lambda said: len(code(said).labels), MESSAGES, ".0f"),
    BuiltIn("distinct_messages", "Distinct messages", _count_distinct, MESSAGES, ".0f"),
    BuiltIn("distinct_meanings", "Distinct meanings", _count_distinct, MEANINGS, ".0f"),
    BuiltIn("vocabulary_size", "Symbols in use", _count_symbols, MESSAGES, ".0f"),
    BuiltIn("message_length", "Mean length", message_length, MESSAGES),
    BuiltIn("message_entropy", "H(M)", entropy, MESSAGES, options=["unit"]),
    BuiltIn("meaning_entropy", "H(C)", entropy, MEANINGS, options=["unit"]),
    BuiltIn("entropy", "H(M|C)", conditional_entropy, options=["unit", "weighting"]),
    BuiltIn("mutual_information", "Mutual information", mutual_information, options=["unit"]),
    BuiltIn("ami", "AMI", adjusted_mutual_information, options=["normalizer"]),
    BuiltIn("posdis", "Posdis", posdis),
    BuiltIn("bosdis", "Bosdis", bosdis),
)
BUILT_IN = {metric.name: metric for metric in _TABLE}


def load_metrics(*lists: Any, shown: Collection[str]) -> list[Metric]:
    """Each metric once. `shown` names the figures that the table has without them."""
    loaded: dict[str | int, Metric] = {}
    for given in filter(lambda given: given is not None, lists):
        for one in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
            source = named(one) if isinstance(one, type) else one
            loaded[source if isinstance(source, str) else id(source)] = _load(source)
    found: list[Metric] = []
    for metric in loaded.values():
        if not isinstance(metric, BuiltIn):
            _check(metric, [*BUILT_IN, "topsim", "topsim_between", "accuracy", *shown], found)
        elif metric.name in shown or metric in found:
            continue
        found.append(metric)
    return found


def _load(given: Any) -> Metric:
    if isinstance(given, Metric):
        return given
    if isinstance(given, str) and is_own(given):
        return create("metric", given, Metric)
    for metric in BUILT_IN.values():
        if given is metric.function or (isinstance(given, str) and given == metric.name):
            return metric
    if callable(given):
        return FunctionMetric(given)
    raise SignalryError(
        f"metric = {given!r:.60}: it should be a subclass of Metric, like 'my_module:MyMetric', a "
        f"function passed from Python, or one of {', '.join(BUILT_IN)}"
    )


def _check(metric: Metric, taken: Collection[str], others: Collection[Metric]) -> None:
    name = metric.name
    if not (isinstance(name, str) and name.isidentifier()):
        fault = "its name should be letters, digits and underscores, like 'my_metric'"
    elif name in taken:
        fault = "a built-in figure has that name; rename the function, or set the class's `name`"
    elif not (isinstance(metric.title, str) and metric.title.isprintable()):
        fault = "its title should be one line of text"
    elif any(name == other.name or metric.title == other.title for other in others):
        fault = "another metric has the same name or title; give each its own"
    elif not re.fullmatch(NUMBER_FORMAT, str(metric.format)):
        fault = f"its format is {metric.format!r:.60}, and should be like '.3f' or '.1%'"
    elif not (isinstance(metric.needs, Collection) and set(metric.needs) <= set(BOTH)):
        fault = f"its needs are {metric.needs!r:.60}, and should be ('messages',) or {BOTH}"
    else:
        return
    raise SignalryError(f"metric {name!r:.60}: {fault}")
