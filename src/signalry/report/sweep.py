"""The section of a report on a sweep: its table, its trends, and its runs' training."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.runs.run import Run
from signalry.experiments.sweeps.grid import SEEDS
from signalry.records.comparison import p_text
from signalry.records.sweep_results import (
    SIGNIFICANT,
    Condition,
    SweepResults,
    SweepRow,
    Trend,
    by_condition,
    read_sweep,
    spelled,
)
from signalry.report import charts, scores
from signalry.report.about import counted, listed, run_games, study_game
from signalry.report.charts import Figure
from signalry.report.claims import claim_blocks
from signalry.report.facets import capped, compared, named
from signalry.report.groups import Group
from signalry.report.page import Block, Section
from signalry.report.study_words import SYSTEMS_IN_WORDS
from signalry.report.tables import sweeps as tables
from signalry.report.tables.headings import sweep_displays

_PANELS = 6  # of measures, in one figure
_WIDE_RANGE = 20  # largest value over smallest, from which an axis is logarithmic
_ROLES = ["comprehension", "generation"]
_HEADLINES = {"train": ["accuracy.seen", "accuracy.unseen", "ami"], "learn": _ROLES}


def sweep_section(path: Path, name: str) -> Section:
    results = read_sweep(path).model_copy(update={"name": name})
    blocks: list[Block] = [*claim_blocks(results), tables.mean_table(results)]
    if results.command == "learn" and len({row.condition["round"] for row in results.table}) > 1:
        rounds = [_without(condition, "round") for condition, _ in by_condition(results.table)]
        blocks += _figures(results, "round", list({repr(one): one for one in rounds}.values()))
    for along, table in tables.trend_tables(results).items():
        tests = by_condition(trend for trend in results.trends if trend.along == along)
        blocks += [*_figures(results, along, [held for held, _ in tests]), table]
    folders = [path.parent / run.path for run in results.runs]
    blocks += [*tables.contrast_tables(results), *_training(results, path.parent)]
    found = [_setting(results, folders), *_findings(results)]
    return Section(f"Sweep {name}", blocks, found)


def _setting(results: SweepResults, folders: Sequence[Path]) -> str:
    """What was run. Its games are described if the runs are beside the table."""
    noun = ("run", "runs") if results.command == "train" else ("study", "studies")
    done = sum(run.status == "finished" for run in results.runs)
    text = f"Of the sweep's {counted(len(results.runs), *noun)}, {done:,} finished."
    varied = {
        key: listed(spelled(row.condition[key]) for row in results.table)
        for key in results.columns
        if key not in ("system", "round")
    }
    if varied:
        text += f" It varies {listed(f'{key} ({values})' for key, values in varied.items())}."
    if runs := [own.config() for own in map(RunFolder, folders) if own.started]:
        text += f" {run_games(runs)}"
    studies = (study_game(own.config()) for own in map(StudyFolder, folders) if own.started)
    sentences = [text, *dict.fromkeys(studies)]
    if results.partner:
        sentences += [f"The systems play with {results.partner} partners.", SYSTEMS_IN_WORDS]
    return " ".join(sentences)


def _findings(results: SweepResults) -> Iterator[str]:
    """The range of each headline measure, and its trends. They are fixed, not picked by their p."""
    shown = sweep_displays(results)
    for measure in filter(shown.__contains__, _HEADLINES[results.command]):
        display, rows = shown[measure], [row for row in results.table if row.measure == measure]
        title = display.title + " accuracy" * measure.startswith("accuracy.")
        if results.command == "learn":  # each study's last round
            rows = list({repr(_without(row.condition, "round")): row for row in rows}.values())
        means = [(tables.mean(row, display), named(row.condition)) for row in rows]
        known = sorted((mean.value, mean.shown, name) for mean, name in means if mean)
        ends = {f"{n}{'%' * display.percent} ({name})": 0 for _, n, name in known[:1] + known[-1:]}
        if ends:
            tests = [one for one in results.trends if one.measure == measure and one.p is not None]
            settings = dict.fromkeys(one.along for one in tests)
            trends = (_trend([one for one in tests if one.along == along]) for along in settings)
            yield " ".join(
                [f"{title} is {'from ' * (len(ends) > 1)}{' up to '.join(ends)}.", *trends]
            )
    if any(one.p is not None and not one.too_few for one in results.trends):
        yield f"A trend counts if Spearman's p is under {SIGNIFICANT}, without any correction."


def _trend(tests: Sequence[Trend]) -> str:
    """The tests of one measure against one setting, in words."""
    first, untested = tests[0], sum(one.too_few for one in tests)
    if untested == len(tests):
        return (
            f"The runs are too few to test a trend with {first.along}: no order of them could "
            f"give a p under {SIGNIFICANT}."
        )
    if untested:
        others = counted(untested, "other condition has", "other conditions have")
        return f"{_trend([one for one in tests if not one.too_few])} {others} too few runs to test."
    ways = Counter(
        "rises" if (one.rho or 0) > 0 else "falls" for one in tests if (one.p or 0) < SIGNIFICANT
    )
    if len(tests) == 1:
        figures = f"rho = {first.rho:z.2f}, p = {p_text(first.p or 0)}"
        return f"It {next(iter(ways), 'shows no clear trend')} with {first.along} ({figures})."
    if not ways:
        return f"It shows no clear trend with {first.along} in any of {len(tests)} conditions."
    counts = listed(f"{way} in {count}" for way, count in ways.items())
    return f"With {first.along}, it {counts} of {len(tests)} conditions."


def _figures(results: SweepResults, along: str, held: Sequence[Condition]) -> list[Block]:
    """Measures against a setting. Topsim against set_size is Mu & Goodman's Figure 5."""
    shown, wide = sweep_displays(results), by_condition(results.table)
    lines = [[own for found, own in wide if one.items() <= found.items()] for one in held]

    def points(measure: str, place: int) -> charts.Points:
        rows = [own[measure] for own in lines[place] if measure in own]
        means = {_place(row, along): tables.mean(row, shown[measure]) for row in rows}
        return sorted(means.items())

    topsim = [m for kind in ("topsim_between.", "topsim.") for m in shown if m.startswith(kind)]
    layouts = {
        "train": {
            "Topographic similarity": topsim,
            "Accuracy and language": ["accuracy.unseen", "entropy", "ami"],
        },
        "learn": {"Accuracy": _ROLES},
    }
    added = list(results.displays)
    panels = [*layouts[results.command].items()]
    panels += [("Added metrics", added[i : i + _PANELS]) for i in range(0, len(added), _PANELS)]
    places = sorted({_place(row, along) for row in results.table})
    scale = "log" if places[0] > 0 and places[-1] / places[0] >= _WIDE_RANGE else "linear"
    x = charts.axis(charts.label(along), type=scale, tickvals=places)
    caption = "Bars reach one standard deviation over seeds either side of the mean."
    caption += tables.with_partner(results.partner)
    figures: list[Block] = []
    for title, measures in panels:
        curves = {shown[name].heading: partial(points, name) for name in measures if name in shown}
        for name, own in compared(held, curves, charts.lines).items():
            drawn, notes = capped(own)
            y = charts.axis(charts.label(name))
            plot = charts.panels(drawn, x, y, height=330, shared=bool(name))
            if results.partner:
                charts.name_partners(plot, f"With {results.partner} partners:")
            heading = name.removesuffix(" %") or title
            figures.append(Figure(f"{heading} against {along}", caption, plot, notes))
    return figures


def _training(results: SweepResults, folder: Path) -> list[Block]:
    """Training curves. The one of topsim is Mu & Goodman's Figure 3."""
    finished = [run for run in results.runs if run.status == "finished"]
    if results.command != "train" or not finished:
        return []
    if not all(RunFolder(folder / run.path).exists for run in finished):
        return ["Training is not drawn: the sweep's runs are not beside its table."]
    groups: dict[str, Group] = {}
    for run in finished:
        condition = _without(run.settings, *SEEDS)
        groups.setdefault(repr(condition), Group(condition, [])).runs.append(Run(folder / run.path))
    return scores.training_figures(list(groups.values()))


def _without(condition: Condition, *keys: str) -> Condition:
    return {key: value for key, value in condition.items() if key not in keys}


def _place(row: SweepRow, along: str) -> float:
    return float(row.condition[along] or 0)
