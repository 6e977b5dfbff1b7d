"""Compares conditions as lines, and moves to panels where one chart would be crowded."""

from collections.abc import Callable, Mapping, Sequence

from signalry.records.sweep_results import Condition, spelled
from signalry.report.charts import MAX_LINES, Json, Points, Series
from signalry.report.tables.studies import SYSTEMS

MAX_PANELS = 48  # in one figure

Panels = dict[str, list[Json]]


def named(condition: Condition) -> str:
    """
    >>> named({"game": "ref", "channel.length": 2, "round": 3}), named({})
    ('ref, channel.length=2, round 3', 'all runs')
    """
    prefixes = {"game": "", "system": "", "round": "round "}
    words = (prefixes.get(key, f"{key}=") + spelled(value) for key, value in condition.items())
    return ", ".join(words) or "all runs"


def compared(
    conditions: Sequence[Condition],
    measures: Mapping[str, Callable[[int], Points]],
    draw: Callable[[list[Series]], list[Json]],
) -> dict[str, Panels]:
    """The panels of each figure. A measure gives the points of the condition at a place.

    Few conditions make one figure, under the name "", with a panel for each measure. Otherwise
    each measure has a figure under its own name, with a panel for some of the conditions.
    """
    facets = _facets(conditions)
    figures: dict[str, Panels] = {}
    for title, points in measures.items():
        for facet, lines in facets.items():
            if traces := draw([Series(name, style, points(place)) for name, style, place in lines]):
                figure, panel = (title, facet) if len(facets) > 1 else ("", title)
                figures.setdefault(figure, {})[panel] = traces
    return figures


def capped(panels: Panels) -> tuple[Panels, list[str]]:
    """The panels that are drawn, and a note on any others."""
    note = f"Of {len(panels):,} panels, the first {MAX_PANELS} are drawn."
    return dict(list(panels.items())[:MAX_PANELS]), [note] * (len(panels) > MAX_PANELS)


def _facets(conditions: Sequence[Condition]) -> dict[str, list[tuple[str, int, int]]]:
    """For each panel's title, the name, style and place of its conditions."""
    keys = list(conditions[0]) if conditions else []
    sizes = {key: len({repr(one[key]) for one in conditions}) for key in keys}
    if sizes.get("system", 0) > 1:
        keys = ["system"]
    elif len(conditions) > MAX_LINES:
        keys = [max(keys, key=lambda key: (1 < sizes[key] <= MAX_LINES, sizes[key]))]
    names = [named({key: one[key] for key in keys}) for one in conditions]
    order = list(dict.fromkeys([*SYSTEMS * (keys == ["system"]), *names]))
    facets: dict[str, list[tuple[str, int, int]]] = {}
    for place, (name, condition) in enumerate(zip(names, conditions, strict=True)):
        rest = {key: value for key, value in condition.items() if key not in keys}
        part, style = divmod(order.index(name), MAX_LINES)
        title = [named(rest)] * bool(rest) + [f"part {part + 1}"] * (len(order) > MAX_LINES)
        facets.setdefault(", ".join(title), []).append((name, style, place))
    return facets
