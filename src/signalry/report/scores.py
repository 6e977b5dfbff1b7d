"""The figures of groups of runs: their means over seeds, and the charts of those."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from pathlib import Path

from pandas import DataFrame

from signalry.experiments.stored_metrics import history_frame, results_frame
from signalry.metrics.metric import Metric
from signalry.records.acre import read_acre
from signalry.records.figures import Mean, figures, over_seeds, tidy
from signalry.report import charts
from signalry.report.charts import Figure
from signalry.report.facets import capped, compared
from signalry.report.groups import Group
from signalry.report.page import Block
from signalry.report.tables import number
from signalry.report.tables.runs import Scores, concept_types

_TOPSIMS = {"topsim_between": "Topsim between unseen concepts", "topsim": "Topsim, unseen concepts"}
_SPLITS = {"seen": "Seen concepts", "unseen": "Unseen concepts"}


def tested(groups: Sequence[Group], metrics: Sequence[Metric]) -> list[Scores]:
    """The results of the tests that ended the runs."""
    return _scores(groups, results_frame(_paths(groups), metrics))


def rebuilt(groups: Sequence[Group]) -> list[Scores]:
    """ACRe's results, over the runs that have them."""
    rows = [
        row
        for place, group in enumerate(groups)
        for seed, run in enumerate(group.runs)
        if (result := read_acre(run.path))
        for row in figures(result.model_dump(), place, seed)
    ]
    return _scores(groups, tidy(rows)) if rows else []


def _paths(groups: Sequence[Group]) -> dict[Hashable, list[Path]]:
    return {place: [run.path for run in group.runs] for place, group in enumerate(groups)}


def _scores(groups: Sequence[Group], frame: DataFrame) -> list[Scores]:
    """The frame's conditions are places in `groups`."""
    means: dict[int, list[Mean]] = defaultdict(list)
    for mean in over_seeds(frame):
        means[mean.condition].append(mean)
    return [
        Scores(
            groups[place].name,
            # A figure that some run lacks is undefined, so that no run is silently left out.
            means={one.measure: one.mean if one.n == one.planned else None for one in own},
            deviations={one.measure: one.sd for one in own},
            undefined={one.measure: one.undefined for one in own},
            runs=own[0].planned,
            chosen_by=groups[place].config.chosen_by,
            config=groups[place].config,
        )
        for place, own in means.items()
    ]


def training_figures(groups: Sequence[Group]) -> list[Block]:
    frame = history_frame(_paths(groups))
    drawn = frame[frame["measure"].str.match(r"(accuracy|topsim|topsim_between)\.")]
    curves: dict[tuple[str, int], list[Mean]] = defaultdict(list)
    for mean in over_seeds(drawn):
        curves[mean.measure, mean.condition].append(mean)

    def curve(measure: str, place: int) -> charts.Points:
        format = ".1%" if measure.startswith("accuracy.") else ".2f"
        return [
            (one.round, number(one.mean, format, deviation=one.sd))
            for one in curves.get((measure, place), ())
            if one.n == len(groups[place].runs)
        ]

    ends = frame.groupby(["condition", "seed"])["round"].max().groupby("condition").agg(list)
    cut = [
        f"The curve of {groups[place].name} ends with its shortest run, at {min(own):,} games, so "
        f"that each point is a mean of all its runs. The longest went on to {max(own):,}."
        for place, own in dict(ends).items()
        if len(set(own)) > 1
    ]
    games = charts.axis("Games trained on", rangemode="tozero")
    caption = "On validation games." + _spread(groups, "Bands")
    accuracy = {title: f"accuracy.{split}" for split, title in _SPLITS.items()}
    # Runs of earlier releases stored only topsim.
    stored = drawn["measure"].str.split(".").str[0].value_counts()
    kind = "topsim_between" if stored.get("topsim_between") == stored.get("topsim") else "topsim"
    topsim = {
        f"{name.partition('.')[2].title()} distance": name
        for name, _ in curves
        if name.startswith(f"{kind}.")
    }
    blocks: list[Block] = []
    for title, measures, axis in (
        ("Accuracy over training", accuracy, "Accuracy (%)"),
        ("Topographic similarity over training", topsim, _TOPSIMS[kind]),
    ):
        lines = {name: partial(curve, measure) for name, measure in measures.items()}
        found = compared([g.condition for g in groups], lines, partial(charts.lines, band=True))
        for name, panels in found.items():
            shown, notes = capped(panels)
            plot = charts.panels(shown, games, charts.axis(axis), height=330)
            blocks.append(Figure(title + f": {name}" * bool(name), caption, plot, notes + cut))
        if not found:
            blocks.append(f"{title} is undefined for these runs; the first table says why.")
    return blocks


def type_figures(groups: Sequence[Group], scores: Sequence[Scores]) -> list[Figure]:
    kinds = concept_types(scores)

    def dots(split: str, place: int) -> charts.Points:
        return [(kind, scores[place].figure(f"accuracy_by_type.{kind}.{split}")) for kind in kinds]

    title, found = "Accuracy by concept type", []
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
        found.append(Figure(title + f": {name}" * bool(name), caption, plot, notes))
    return found


def _spread(groups: Sequence[Group], marks: str) -> str:
    several = any(len(group.runs) > 1 for group in groups)
    return f" {marks} reach one standard deviation over runs either side of the mean." * several
