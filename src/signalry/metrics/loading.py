"""Turns what a user passes as `metrics` into checked `Metric` objects."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from signalry.core import SignalryError
from signalry.core.code import create, is_own, named
from signalry.metrics.builtin import BUILT_IN, BuiltIn
from signalry.metrics.metric import BOTH, FunctionMetric, Metric
from signalry.records.analysis import NUMBER_FORMAT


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
