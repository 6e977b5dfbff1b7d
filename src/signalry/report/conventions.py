"""The section of a report on repeated games. All sources share its charts."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from signalry.analysis.conditions import PARTNERS
from signalry.records.conventions import (
    MEASURES,
    Condition,
    GamesAnalysis,
    RepetitionFigures,
)
from signalry.records.study_results import HUMAN
from signalry.records.trial import Role
from signalry.report import charts
from signalry.report.charts import MAX_LINES, SYSTEMS, Figure, Series
from signalry.report.page import Block, Section
from signalry.report.sources import names
from signalry.report.tables import Cell, Number, Table, number, reasons

_GAME = (
    "In a repeated game, a pair names the same things again and again, and the listener picks each "
    "from the board. Chance is one over the size of the board."
)
_ABOUT = (
    "Accuracy is over the "
    "choices that were answered, and words are counted in each utterance. Novelty is the number of "
    "words inserted or substituted since the pair last named the target, over that utterance's "
    "length. Likeness is the cosine between two utterances' sets of words: within pairs it "
    "compares an utterance with that last one, and between pairs it compares different pairs' "
    "utterances for one target. As conventions form, the first rises and the second falls."
)
_INTERVALS = "95% jackknife intervals over pairs"
_SUCCESS, _WORDING = "Accuracy and words", "Novelty and likeness"
_FIGURES = {
    _SUCCESS: ("accuracy", "words"),
    _WORDING: ("novelty", "likeness_within", "likeness_between"),
}
_COUNTS = {
    _SUCCESS: {"trials": "Trials", "timed_out": "Timed out", "errors": "Errors"},
    _WORDING: {"pairs": "Pairs"},
}
_MOST_IN_WORDS = 3  # conditions of one source that get a sentence each
_IN_WORDS = (("accuracy", "accuracy", "%"), ("words", "the mean number of words", ""))
_GREY = 4  # a style of `charts`


class _Curve(NamedTuple):
    name: str
    condition: Condition


def conventions_section(analyses: Sequence[GamesAnalysis]) -> Section:
    sources = names([Path(one.source) for one in analyses])
    named = {sources[Path(one.source)]: one for one in analyses}
    several = sum(any(c.role for c in one.conditions.values()) for one in analyses) > 1
    alone: list[_Curve] = []  # players without a system, who are drawn in every chart
    systems: dict[tuple[Role, str], list[_Curve]] = defaultdict(list)
    for source, analysis in named.items():
        for name, one in analysis.conditions.items():
            if one.role:
                title = str(one.system) + f" ({one.label})" * bool(one.label)
                title += f" in {source}" * several
                systems[one.role, one.partner].append(_Curve(title, one))
            elif len(named) > 1:
                alone.append(_Curve(f"{name.removesuffix(' with each other')} in {source}", one))
            else:
                alone.append(_Curve(name, one))
    blocks: list[Block] = [_ABOUT] if alone or systems else []
    for (role, partner), own in systems.items():
        # What a listener hears is its partner's, and only people who are there adapt it.
        figures = _FIGURES if role == "speaker" or partner == HUMAN else {"Accuracy": ("accuracy",)}
        who = f"as {role}, with {PARTNERS[partner]}"
        for title, measures in figures.items():
            blocks += _figure(title, measures, own + alone, who)
    for title, measures in () if systems else _FIGURES.items():
        blocks += _figure(title, measures, alone, "")
    for source, analysis in named.items():
        if reason := analysis.undefined.get("by_repetition"):
            blocks.append(f"{source} has no figures by repetition: {reason}.")
        else:
            blocks += [_table(title, source * (len(named) > 1), analysis) for title in _FIGURES]
    findings = [_findings(source, one) for source, one in named.items() if one.conditions]
    return Section("Conventions", blocks, [_GAME, *findings] if findings else [])


def _findings(source: str, analysis: GamesAnalysis) -> str:
    sentences = []
    for name, rows in list(analysis.tables.items())[:_MOST_IN_WORDS]:
        one, changes = analysis.conditions.get(name), []
        for measure, words, unit in _IN_WORDS:
            known = [(row.repetition, n.shown) for row in rows if (n := _number(row, measure))]
            # What a listener hears is its partner's.
            if known and not (measure == "words" and one and one.role == "listener"):
                ends = dict([known[0], known[-1]]).items()
                steps = " and ".join(f"{shown}{unit} at repetition {n}" for n, shown in ends)
                changes.append(f"{words} is {steps}")
        sentences += [f"In {source}, for {name}, {'; '.join(changes)}."] * bool(changes)
    if len(analysis.tables) > _MOST_IN_WORDS:
        sentences.append("The tables have the other conditions.")
    return " ".join(sentences)


def _styles(curves: Sequence[_Curve]) -> dict[str, int]:
    """A system keeps the colour that it has in the study's other figures."""
    systems = [curve.name for curve in curves if curve.condition.role]
    alone = [curve for curve in curves if not curve.condition.role]
    styles = {name: SYSTEMS.index(name) for name in systems if name in SYSTEMS}
    if systems and alone and _GREY not in styles.values():
        styles[alone[0].name] = _GREY
    free = (style for style in count() if style not in styles.values())
    for name in [*systems, *(curve.name for curve in alone)]:
        if name not in styles:
            styles[name] = next(free)
    return styles


def _number(row: RepetitionFigures, measure: str) -> Number | None:
    display = MEASURES[measure]
    scale = 100 if display.percent else 1
    return number(getattr(row, measure), display.digits, row.intervals.get(measure), scale=scale)


def _figure(title: str, measures: Sequence[str], curves: list[_Curve], who: str) -> list[Block]:
    """`who` is the systems' role and partner, if any system is drawn."""
    notes = [f"Of {len(curves):,} curves, {MAX_LINES} are drawn."] * (len(curves) > MAX_LINES)
    curves = curves[: MAX_LINES // 2] + curves[MAX_LINES // 2 :][-MAX_LINES // 2 :]
    styles = _styles(curves)

    def series(measure: str) -> list[Series]:
        drawn = []
        for place, (name, one) in enumerate(curves):
            shift = 0.03 * (place - (len(curves) - 1) / 2)  # or error bars would hide each other
            points = [(row.repetition + shift, _number(row, measure)) for row in one.by_repetition]
            drawn.append(Series(name, styles[name], points, bool(who) and not one.role))
        return drawn

    traces = {MEASURES[key].heading: own for key in measures if (own := charts.lines(series(key)))}
    if not traces:
        return []
    numbers = sorted({row.repetition for _, one in curves for row in one.by_repetition})
    ends = [numbers[0] - 0.4, numbers[-1] + 0.4]
    x = charts.axis("Repetition", tickvals=numbers[:: 1 + len(numbers) // 10], range=ends)
    plot = charts.panels(traces, x, {}, height=330, shared=False)
    caption = f"Bars are {_INTERVALS}."
    if not who:
        return [Figure(f"{title} by repetition", caption, plot, notes)]
    charts.name_partners(plot, f"Systems {who}:")
    if not all(one.role for _, one in curves):
        caption += " Dashed lines are other games, for comparison."
    if len(measures) > 1 and curves[0].condition.role == "listener":
        caption += " Solid lines show the words that people said to each system."
    return [Figure(f"{title} by repetition {who}", caption, plot, notes)]


def _table(title: str, source: str, analysis: GamesAnalysis) -> Table:
    """`source` is empty if the report has one."""
    measures, counts = _FIGURES[title], {"repetition": "Repetition"} | _COUNTS[title]
    rows: list[list[Cell]] = []
    undefined = []
    for name, own in analysis.tables.items():
        for row in own:
            sizes = (Number(getattr(row, key), 0) for key in counts)
            rows.append([name, *sizes, *(_number(row, key) for key in measures)])
            undefined += [p for p in row.undefined.items() if p[0].split(".")[-1] in measures]
    columns = ["Condition", *counts.values(), *(MEASURES[key].heading for key in measures)]
    caption = f"In brackets: {_INTERVALS}."
    caption += " Accuracy leaves out time-outs and errors." * (title == _SUCCESS)
    title += " by repetition" + f": {source}" * bool(source)
    return Table(title, caption, columns, rows, analysis.notes + reasons(undefined), keys=2)
