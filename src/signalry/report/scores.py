"""The figures of runs, with their spread over seeds."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from signalry.experiments.runs.published import TABLE_1
from signalry.experiments.stored_metrics import of_run
from signalry.metrics.builtin import stored_display
from signalry.metrics.metric import Metric, displays
from signalry.records.acre import SPEAKERS, read_acre
from signalry.records.analysis import BETWEEN
from signalry.report import charts
from signalry.report.charts import Figure
from signalry.report.facets import capped, compared
from signalry.report.groups import Group
from signalry.report.page import Block
from signalry.report.tables import Cell, Number, Table, reasons

_PUBLISHED = ("accuracy.seen", "accuracy.unseen", "entropy", "ami")  # the columns of TABLE_1
_TOPSIMS = {"topsim_between": "Topsim between unseen concepts", "topsim": "Topsim, unseen concepts"}
_PARTS = ("seen", "unseen", "all")
_SPLITS = {"seen": "Seen concepts", "unseen": "Unseen concepts"}


def main_table(groups: Sequence[Group], metrics: Sequence[Metric]) -> Table:
    names = [*_PUBLISHED, *(f"{kind}.{name}" for kind in _TOPSIMS for name in _distances(groups))]
    stored = {name: stored_display(name) for name in names}
    metrics = [metric for metric in metrics if metric.name not in stored]
    added = displays(metrics)
    played = {(group.config.world, group.results[0].game) for group in groups}
    beside = not played.isdisjoint(TABLE_1)
    rows: list[list[Cell]] = []
    undefined = []
    for group in groups:
        measured = [of_run(run.path, metrics) for run in group.runs]
        means = [
            *(Number.of(d, *map(_at(*n.split(".", 1)), group.results)) for n, d in stored.items()),
            *(Number.of(d, *(one.values[n] for one in measured)) for n, d in added.items()),
        ]
        name = group.name + ", with priors" * (beside and bool(group.config.priors))
        rows.append([name, Number(len(group.runs), 0), *means])
        undefined += [
            (f"{group.name} {key}", why)
            for result, extra in zip(group.results, measured, strict=True)
            for key, why in (result.undefined | extra.undefined).items()
            if not key.startswith(("accuracy_by_", "exact_accuracy."))
        ]
    columns = ["Game", "Runs", *(display.heading for display in (stored | added).values())]
    for (world, game), published in TABLE_1.items():
        if (world, game) in played:
            figures = (
                Number(mean, digits, deviation, deviation_digits=1)
                for (mean, deviation), digits in zip(published, (0, 0, 1, 2), strict=True)
            )
            name = f"{game}, published" + f" on {world}" * (len(dict(played)) > 1)
            row: list[Cell] = [name, Number(5, 0), *figures]
            rows.append(row + [""] * (len(columns) - len(row)))
    priors = dict.fromkeys(group.config.priors for group in groups if group.config.priors)
    warning = (
        f"Agents with priors start with more than the published ones ({'; or '.join(priors)}), "
        "so their figures are no replication."
    )
    published_rows = " Published rows are from Table 1 of Mu & Goodman (2021), with their models."
    return Table(
        "Accuracy and language",
        "The student's accuracy on seen and unseen concepts, the entropy of messages given "
        "concepts in nats (lower is more consistent), adjusted mutual information, and topographic "
        f"similarity on unseen concepts. {BETWEEN} Means over runs, with the standard deviation in "
        "brackets." + published_rows * beside,
        columns,
        rows,
        [warning] * (beside and bool(priors)) + reasons(undefined),
    )


def training_figures(groups: Sequence[Group]) -> list[Block]:
    histories = [[run.history for run in group.runs] for group in groups]

    def curve(path: Sequence[str], place: int) -> charts.Points:
        read, percent = _at("validation", *path), path[0] == "accuracy"
        return [
            (rows[0]["games"], Number.mean(list(map(read, rows)), percent=percent))
            for rows in zip(*histories[place], strict=False)
        ]

    ends = [[history[-1]["games"] for history in own if history] for own in histories]
    cut = [
        f"The curve of {group.name} ends with its shortest run, at {min(own):,} games, so that "
        f"each point is a mean of all its runs. The longest went on to {max(own):,}."
        for group, own in zip(groups, ends, strict=True)
        if len(set(own)) > 1
    ]
    games = charts.axis("Games trained on", rangemode="tozero")
    caption = "On validation games." + _spread(groups, "Bands")
    accuracy = {title: ("accuracy", split) for split, title in _SPLITS.items()}
    stored = (row["validation"] for own in histories for history in own for row in history)
    kind = "topsim_between" if all("topsim_between" in one for one in stored) else "topsim"
    topsim = {f"{name.title()} distance": (kind, name) for name in _distances(groups)}
    blocks: list[Block] = []
    for title, paths, measure in (
        ("Accuracy over training", accuracy, "Accuracy (%)"),
        ("Topographic similarity over training", topsim, _TOPSIMS[kind]),
    ):
        curves = {name: partial(curve, path) for name, path in paths.items()}
        found = compared([g.condition for g in groups], curves, partial(charts.lines, band=True))
        for name, panels in found.items():
            drawn, notes = capped(panels)
            plot = charts.panels(drawn, games, charts.axis(measure), height=330)
            blocks.append(Figure(title + f": {name}" * bool(name), caption, plot, notes + cut))
        if not found:
            blocks.append(f"{title} is undefined for these runs; the first table says why.")
    return blocks


def concept_types(groups: Sequence[Group]) -> list[Block]:
    found = {kind for group in groups for one in group.results for kind in one.accuracy_by_type}
    kinds = sorted(found, key=lambda kind: (" or " in kind, " and " in kind, kind))

    def accuracy(group: Group, kind: str, split: str) -> Number | None:
        return group.mean(_at("accuracy_by_type", kind, split), percent=True)

    def dots(split: str, place: int) -> charts.Points:
        return [(kind, accuracy(groups[place], kind, split)) for kind in kinds]

    title, figures = "Accuracy by concept type", []
    splits = {name: partial(dots, split) for split, name in _SPLITS.items()}
    conditions = [group.condition for group in groups]
    for name, panels in compared(conditions, splits, partial(charts.dots, rows=kinds)).items():
        drawn, notes = capped(panels)
        values = [x for own in drawn.values() for trace in own for x in trace["x"] if x is not None]
        plot = charts.panels(
            drawn,
            charts.axis("Accuracy (%)", showgrid=True, range=[min([*values, 52]) - 2, 102]),
            charts.row_axis(kinds),
            height=100 + len(kinds) * (16 + 6 * max(map(len, drawn.values()))),
        )
        caption = "On test games." + _spread(groups, "Bars")
        figures.append(Figure(title + f": {name}" * bool(name), caption, plot, notes))
    rows: list[list[Cell]] = [
        [group.name, kind, *(accuracy(group, kind, split) for split in _PARTS)]
        for group in groups
        for kind in kinds
        if any(kind in result.accuracy_by_type for result in group.results)
    ]
    return [
        *figures,
        Table(
            title,
            "Means over runs, with the standard deviation in brackets.",
            ["Game", "Concept type", "Seen %", "Unseen %", "All %"],
            rows,
            ["A dash: some run played no such game."] * _has_gaps(rows),
        ),
    ]


def naming_blocks(groups: Sequence[Group]) -> list[Block]:
    rows: list[list[Cell]] = []
    for group in groups:
        attributes = group.results[0].accuracy_by_attribute or {}
        paths = [(f"attribute {name}", ("accuracy_by_attribute", name)) for name in attributes]
        for name, path in [("exact", ("exact_accuracy",)), *paths] if paths else ():
            means = (group.mean(_at(*path, split), percent=True) for split in _PARTS)
            rows.append([group.name, name, *means])
    caption = (
        "The share of items of which the student named every attribute rightly, and each one. "
        "Means over runs, with the standard deviation in brackets."
    )
    columns = ["Game", "Accuracy", "Seen %", "Unseen %", "All %"]
    notes = ["A dash: nothing was held out, or no such game was played."] * _has_gaps(rows)
    return [Table("Exact and per-attribute accuracy", caption, columns, rows, notes)] * bool(rows)


def cross_play_blocks(groups: Sequence[Group]) -> list[Block]:
    blocks: list[Block] = []
    for group in groups:
        if not (played := [one.cross_play for one in group.results if one.cross_play]):
            continue
        rows: list[list[Cell]] = []
        for number, own in enumerate(zip(*(one.accuracy for one in played), strict=True), 1):
            pairs = zip(*own, strict=True)
            means = (Number.mean([cell.all for cell in runs], percent=True) for runs in pairs)
            rows.append([f"Teacher {number}", *means])
        caption = (
            f"Each teacher's accuracy with each student, in percent, on the same "
            f"{played[0].games:,} test games. All other figures are those of the first pair."
        ) + " Means over runs, with the standard deviation in brackets." * (len(played) > 1)
        columns = ["Teacher", *(f"Student {number}" for number in range(1, len(rows[0])))]
        blocks.append(Table(f"Cross-play: {group.name}", caption, columns, rows))
    return blocks


def _has_gaps(rows: Sequence[Sequence[Cell]]) -> bool:
    return any(cell is None for row in rows for cell in row)


def acre_blocks(groups: Sequence[Group]) -> list[Block]:
    rows: list[list[Cell]] = []
    for group in groups:
        results = [result for run in group.runs if (result := read_acre(run.path))]
        for split in ("held_out", "fitted") if results else ():
            means = (
                Number.mean([_at(split, speaker)(result) for result in results], percent=True)
                for speaker in SPEAKERS
            )
            rows.append([group.name, split.replace("_", " "), Number(len(results), 0), *means])
    if not rows:
        return []
    caption = (
        "The student's accuracy on compound concepts when their messages are rebuilt from those "
        "of their parts, beside three baselines. ACRe never saw a message for a held-out concept. "
        "Means over concepts, then over runs, with the standard deviation in brackets."
    )
    columns = ["Game", "Concepts", "Runs", *(f"{name} %" for name in SPEAKERS.values())]
    return [Table("Messages rebuilt from parts (ACRe)", caption, columns, rows)]


def _distances(groups: Sequence[Group]) -> list[str]:
    return list(dict.fromkeys(name for group in groups for name in group.results[0].topsim))


def _spread(groups: Sequence[Group], marks: str) -> str:
    several = any(len(group.runs) > 1 for group in groups)
    return f" {marks} reach one standard deviation over runs either side of the mean." * several


def _at(*path: str) -> Callable[[Any], float | None]:
    """Reads a figure from nested records or tables; None where there is none."""

    def step(owner: Any, name: str) -> Any:
        return owner.get(name) if isinstance(owner, dict) else getattr(owner, name, None)

    return lambda owner: reduce(step, path, owner)
