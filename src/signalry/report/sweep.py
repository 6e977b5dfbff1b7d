"""The section of a report on a sweep: its table, its trends, and its runs' training."""

from collections.abc import Sequence
from math import floor, log10
from pathlib import Path

from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.run import Run
from signalry.metrics.builtin import sweep_displays
from signalry.records.sweep_results import (
    MOST_RUNS_FOR_EXACT_P,
    SweepResults,
    SweepRow,
    Trend,
    by_condition,
    by_levels,
    described,
    read_sweep,
    spelled,
)
from signalry.report import charts, scores
from signalry.report.charts import Figure, Series
from signalry.report.claims import claim_blocks
from signalry.report.groups import grouped
from signalry.report.page import Block, Section
from signalry.report.tables import Cell, Number, Table, number, reasons

MAX_LINES = 12  # in one panel; more could not be told apart
_PANELS = 3  # in one figure
_WIDE_RANGE = 20  # largest value over smallest, from which an axis is logarithmic


def sweep_section(path: Path) -> Section:
    results = read_sweep(path)
    blocks: list[Block] = [*claim_blocks(results), _table(results)]
    for along in dict.fromkeys(trend.along for trend in results.trends):
        tests = [trend for trend in results.trends if trend.along == along]
        blocks += [*_figures(results, along, tests), _tests(results, along, tests)]
    return Section(results.name, blocks + _contrasts(results) + _training(results, path.parent))


def _table(results: SweepResults) -> Table:
    shown = sweep_displays(results)
    rows: list[list[Cell]] = []
    for condition, own in by_condition(results.table):
        first = next(iter(own.values()))
        counts = Number(first.n, 0), Number(first.planned, 0)
        means = (Number.of(shown[m], *own[m].values) if m in own else None for m in shown)
        rows.append([*map(spelled, condition.values()), *counts, *means])
    shared = f" All have {described(results.settings)}." if results.settings else ""
    varied = [name.replace(".", " ") for name in results.columns]  # so that headings can wrap
    failures = [f"Failed ({described(run.settings)}): {run.error}." for run in results.failed]
    return Table(
        f"Sweep {results.name}",
        f"Means over seeds, with the standard deviation in brackets.{shared}{_partner(results)}",
        [*varied, "Runs", "Planned", *(display.heading for display in shown.values())],
        rows,
        failures + _undefined(results.table),
    )


def _figures(results: SweepResults, along: str, tests: Sequence[Trend]) -> list[Block]:
    """Measures against a setting. Topsim against set_size is Mu & Goodman's Figure 5."""
    held = [condition for condition, _ in by_condition(tests)]
    if len(held) > MAX_LINES:
        return [f"No figure against {along} is drawn: it would have over {MAX_LINES} lines."]

    shown = sweep_displays(results)

    def lines(measure: str) -> list[charts.Json]:
        series = []
        for style, condition in enumerate(held):
            means = {
                _place(row, along): Number.of(shown[measure], *row.values)
                for row in results.table
                if row.measure == measure and condition.items() <= row.condition.items()
            }
            name = ", ".join(map(spelled, condition.values())) or "all runs"
            series.append(Series(name, style, sorted(means.items())))
        return charts.lines(series)

    topsim = [name for name in shown if name.startswith("topsim.")]
    layouts = {
        "train": {
            "Topographic similarity": topsim,
            "Accuracy and language": ["accuracy.unseen", "entropy", "ami"],
        },
        "learn": {"Accuracy": ["comprehension", "generation"]},
    }
    added = list(results.displays)
    panels = [*layouts[results.command].items()]
    panels += [("Added metrics", added[i : i + _PANELS]) for i in range(0, len(added), _PANELS)]
    places = sorted({_place(row, along) for row in results.table})
    scale = "log" if places[0] > 0 and places[-1] / places[0] >= _WIDE_RANGE else "linear"
    x = charts.axis(charts.label(along), type=scale, tickvals=places)
    caption = "Bars reach one standard deviation over seeds either side of the mean."
    caption += f" A line for each {' and '.join(held[0])}." * bool(held[0]) + _partner(results)
    figures: list[Block] = []
    for title, measures in panels:
        if traces := {shown[name].heading: drawn for name in measures if (drawn := lines(name))}:
            plot = charts.panels(traces, x, charts.axis(""), height=330, shared=False)
            figures.append(Figure(f"{title} against {along}", caption, plot))
    return figures


def _tests(results: SweepResults, along: str, tests: Sequence[Trend]) -> Table:
    shown = sweep_displays(results)
    rows: list[list[Cell]] = [
        [
            *map(spelled, test.condition.values()),
            shown[test.measure].title,
            Number(test.n, 0),
            number(test.rho),
            _p_value(test.p),
        ]
        for test in tests
    ]
    return Table(
        f"Rank correlation with {along}",
        f"Spearman's test over single runs. p is two-sided: exact up to {MOST_RUNS_FOR_EXACT_P} "
        "runs, and then by the t approximation. It is not corrected for the number of tests."
        + _partner(results),
        [*tests[0].condition, "Measure", "Runs", "Spearman", "p"],
        rows,
        _undefined(tests),
    )


def _contrasts(results: SweepResults) -> list[Block]:
    shown, tested = sweep_displays(results), [one for one in results.contrasts if one.interval]
    rows: list[list[Cell]] = []
    for own in by_levels(tested):
        for measure, one in own.items():
            display = shown[measure]
            size = number(
                one.difference, display.digits, one.interval, scale=100 if display.percent else 1
            )
            rows.append([one.title, display.heading, size, _p_value(one.p), one.sample])
    caption = (
        "The first condition minus the second, with the 95% interval and two-sided p of a t test, "
        "paired by seed where the seeds match. p is not corrected for the number of tests."
        + _partner(results)
    )
    columns = ["Contrast", "Measure", "Difference", "p", "Sample"]
    return [Table("Differences between conditions", caption, columns, rows)] if rows else []


def _training(results: SweepResults, folder: Path) -> list[Block]:
    """Training curves. The one of topsim is Mu & Goodman's Figure 3."""
    paths = [folder / run.path for run in results.runs if run.status == "finished"]
    if results.command != "train" or not paths:
        return []
    if not all(RunFolder(path).exists for path in paths):
        return ["Training is not drawn: the sweep's runs are not beside its table."]
    groups = grouped(list(map(Run, paths)))
    if len(groups) > MAX_LINES:
        return [f"Training is not drawn: it would have over {MAX_LINES} lines."]
    return [*scores.training_figures(groups), *dict.fromkeys(g.key for g in groups if g.key)]


def _p_value(p: float | None) -> Number | None:
    """To two significant digits, as far as twelve decimals reach."""
    return None if p is None else Number(p, max(2, 1 - floor(log10(max(p, 1e-11)))))


def _place(row: SweepRow, along: str) -> float:
    return float(row.condition[along] or 0)


def _partner(results: SweepResults) -> str:
    return f" With {results.partner} partners." if results.partner else ""


def _undefined(entries: Sequence[SweepRow | Trend]) -> list[str]:
    return reasons([(entry.measure, entry.undefined) for entry in entries if entry.undefined])
