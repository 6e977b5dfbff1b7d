"""A sweep's curves and correlations, which are the main figures of the papers in its file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

from signalry.metrics.differences import difference
from signalry.records import figures
from signalry.records.sweep_results import (
    Along,
    Condition,
    Correlation,
    Curve,
    SweepResults,
    by_condition,
    described,
)
from signalry.report import charts
from signalry.report.charts import Figure, Series
from signalry.report.facets import Panels, capped, compared
from signalry.report.page import Block
from signalry.report.tables import Cell, Number, Table, number, reasons
from signalry.report.tables.headings import display
from signalry.report.tables.sweeps import correlation_tables

_BANDS = " Bands reach one standard deviation over seeds either side of the mean."
_LENGTHS = ("message_length", "optimal_length", "length_saving", "length_rank_correlation")
_REFERENCES = {"optimal_length": ("Optimal code", "dash"), "longest_length": ("Limit", "dot")}
_SHARE = {"range": [-3, 103]}
_LOG = {"type": "log", "tickvals": [n * 10**power for power in range(7) for n in (1, 3)]}


def claim_blocks(results: SweepResults) -> list[Block]:
    """What is drawn depends on what the sweep holds, so a user's own sweep gets the same."""
    found = results.correlations
    blocks = list(_scatters([one for one in found if not one.within_worlds]))
    for along, draw in (("rank", _ranks), ("student step", _student), ("generation", _generations)):
        if curves := [curve for curve in results.curves if curve.along == along]:
            blocks += draw(results, curves)
    blocks += _scatters([one for one in found if one.within_worlds])
    return [*blocks, *correlation_tables(results)]


def _ranks(results: SweepResults, curves: Sequence[Curve]) -> Iterator[Block]:
    traces: list[charts.Json] = []
    for measure, (name, dash) in _REFERENCES.items():
        own = (curve for curve in curves if curve.measure == measure)
        for ranks, lengths in dict.fromkeys((tuple(c.places), tuple(c.values[0])) for c in own):
            line = {"color": charts.INK, "width": 1.2, "dash": dash}
            traces.append({"name": name, "x": ranks, "y": lengths, "mode": "lines", "line": line})
    x = charts.axis("Frequency rank", **_LOG)
    y = charts.axis("Symbols, without the end mark", rangemode="tozero")
    caption = (
        "The commonest item has rank 1, by its count in the test. Each point is the mean from its "
        "rank up to the next point's. The optimal code gives the shortest messages to the "
        "commonest items, and no message to two."
    )
    for drawn, notes in _panels(results, "rank", {"Message length": "message_length"}).values():
        plot = charts.panels({name: own + traces for name, own in drawn.items()}, x, y, height=400)
        yield Figure("Message length against frequency rank", caption + _BANDS, plot, notes)
    caption = (
        "The saving is how much longer the mean message would be if items swapped their messages "
        "at random. Zipf's law of abbreviation makes it positive, and the correlation too. Told "
        "apart is the number of distinct messages for each item: below 1, some items share one."
    )
    yield _means(results, "Abbreviation", caption, ("accuracy.seen", "told_apart", *_LENGTHS))


def _student(results: SweepResults, curves: Sequence[Curve]) -> Iterator[Block]:
    x = charts.axis("Steps with the frozen teacher", rangemode="tozero")
    caption = "An untrained student's accuracy on its training games since the point before."
    found = _panels(results, "student step", {"Fresh student": "accuracy.seen"})
    for drawn, notes in found.values():
        plot = charts.panels(drawn, x, charts.axis("Accuracy (%)", **_SHARE), height=380)
        yield Figure("A fresh student learning each language", caption + _BANDS, plot, notes)
    caption = "Speed is the area under that curve: the mean accuracy over all of the training."
    measures = ("accuracy.seen", "all_topsim", "fresh_student.speed", "fresh_student.accuracy")
    yield _means(results, "Ease of teaching", caption, measures)


def _generations(results: SweepResults, curves: Sequence[Curve]) -> Iterator[Block]:
    measures = {display(curve.measure).heading: curve.measure for curve in curves}
    last = max(curve.places[-1] for curve in curves)
    x = charts.axis("Generation", **{"dtick": 1} if last < 10 else {})
    caption = (
        "On validation games, just before each replacement. Runs that replace no agent are "
        "measured after as many steps."
    )
    for name, (drawn, notes) in _panels(results, "generation", measures).items():
        plot = charts.panels(drawn, x, charts.axis(name), height=340, shared=bool(name))
        title = name.removesuffix(" %") or "Language and accuracy"
        yield Figure(f"{title} over generations", caption + _BANDS, plot, notes)
    rows: list[list[Cell]] = []
    for curve in curves:
        ends = [(run[0], run[-1], run[-1] - run[0]) for run in curve.values]
        means = (_mean(curve.measure, column) for column in zip(*ends, strict=True))
        rows.append([_name(curve.condition), display(curve.measure).heading, *means])
    caption = "Means over seeds, with 95% t intervals. The change is paired by seed."
    columns = ["Condition", "Measure", "First generation", "Last generation", "Change"]
    yield Table("Change over generations", caption, columns, rows, keys=2)


def _scatters(found: Sequence[Correlation]) -> Iterator[Block]:
    worlds = list(dict.fromkeys(_name(point.world) for one in found for point in one.points))
    for y, within in dict.fromkeys((one.y, one.within_worlds) for one in found):
        own = [one for one in found if (one.y, one.within_worlds) == (y, within)]
        shown, traces = display(y), {_panel(one): _scatter(one, worlds) for one in own}
        title, x = "the structure of the language", charts.axis("")
        if not within:
            title, x = "the size of the world", charts.axis("Kinds", **_LOG)
        plot = charts.panels(traces, x, charts.axis(shown.heading), height=360)
        of = shown.title + " accuracy" * y.endswith("unseen")
        caption = "Each mark is one run" + ", and the line joins their means" * (not within)
        yield Figure(f"{of} against {title}", f"{caption}.", plot)


def _panel(one: Correlation) -> str:
    return display(one.x).title + ("" if one.rho is None else f": rho = {one.rho:z.2f}")


def _scatter(one: Correlation, worlds: Sequence[str]) -> list[charts.Json]:
    series = [
        Series(
            world,
            style,
            [(p.x, _mean(one.y, [p.y])) for p in one.points if _name(p.world) == world],
        )
        for style, world in enumerate(worlds)
    ]
    marks = [trace | {"mode": "markers", "hoverinfo": "x+y+name"} for trace in charts.lines(series)]
    if one.within_worlds:
        return marks
    sizes = sorted({point.x for point in one.points})
    means = [100 * fmean(p.y for p in one.points if p.x == size) for size in sizes]
    line = {"color": charts.INK, "width": 1.2}
    return [{"x": sizes, "y": means, "mode": "lines", "line": line, "hoverinfo": "x+y"}, *marks]


def _panels(
    results: SweepResults, along: Along, measures: dict[str, str]
) -> dict[str, tuple[Panels, list[str]]]:
    """Each figure's panels and notes, by the names of `compared`. `measures` are by title."""
    lines = by_condition(curve for curve in results.curves if curve.along == along)
    frame = figures.tidy(
        figures.Figure(line, seed, "", place, measure, value)
        for line, (_, own) in enumerate(lines)
        for measure, curve in own.items()
        for seed, values in enumerate(curve.values)
        for place, value in zip(curve.places, values, strict=True)
    )
    means = defaultdict(list)
    for one in figures.over_seeds(frame):
        shown = number(one.mean, display(one.measure).format, deviation=one.sd)
        means[one.measure, one.condition].append((one.round, shown))

    def points(measure: str, line: int) -> charts.Points:
        return means[measure, line]

    conditions = _told_apart([_short_keys(condition) for condition, _ in lines])
    curves = {title: partial(points, measure) for title, measure in measures.items()}
    found = compared(conditions, curves, partial(charts.lines, band=True))
    return {name: capped(panels) for name, panels in found.items()}


def _means(results: SweepResults, title: str, caption: str, measures: Sequence[str]) -> Table:
    shown = [row for row in results.table if row.measure in measures]
    measures = [name for name in measures if any(row.measure == name for row in shown)]
    rows: list[list[Cell]] = [
        [_name(condition), *(_mean(m, own[m].values) if m in own else None for m in measures)]
        for condition, own in by_condition(shown)
    ]
    columns = ["Condition", *(display(name).heading for name in measures)]
    notes = reasons((row.measure, row.undefined) for row in shown)
    return Table(title, f"{caption} Means over seeds, with 95% t intervals.", columns, rows, notes)


def _mean(measure: str, values: Sequence[float | None]) -> Number | None:
    shown, zeros = display(measure), dict.fromkeys(range(len(values)), 0.0)
    found = difference(measure, dict(enumerate(values)), dict(zeros.items()))
    return number(found.a, shown.format, found.interval)


def _told_apart(conditions: list[Condition]) -> list[Condition]:
    """Without the settings that only change with earlier ones, which would crowd a legend."""
    for key in reversed(list(conditions[0])):
        fewer = [{k: v for k, v in one.items() if k != key} for one in conditions]
        if fewer[0] and len(set(map(repr, fewer))) == len(conditions):
            conditions = fewer
    return conditions


def _short_keys(condition: Condition) -> Condition:
    short = {key.rpartition(".")[2]: value for key, value in condition.items()}
    return short if len(short) == len(condition) else condition


def _name(condition: Condition) -> str:
    return described(_short_keys(condition)) or "all runs"
