"""The section of a report on repeated games. All sources share its charts."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from signalry.analysis.conditions import PARTNERS
from signalry.records.conventions import MEASURES, Condition, GamesAnalysis
from signalry.records.study_results import HUMAN
from signalry.records.trial import Role
from signalry.report import charts
from signalry.report.charts import MAX_LINES, Figure, Series
from signalry.report.page import Block, Section
from signalry.report.sources import names
from signalry.report.tables.repetitions import FIGURES, INTERVALS, figure, repetition_tables
from signalry.report.tables.studies import SYSTEMS

_GAME = (
    "In a repeated game, a pair names the same things again and again, and the listener picks each "
    "from the board. Chance is one over the size of the board."
)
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
    blocks: list[Block] = []
    for (role, partner), own in systems.items():
        # What a listener hears is its partner's, and only people who are there adapt it.
        figures = FIGURES if role == "speaker" or partner == HUMAN else {"Accuracy": ("accuracy",)}
        who = f"as {role}, with {PARTNERS[partner]}"
        for title, measures in figures.items():
            blocks += _chart(title, measures, own + alone, who)
    for title, measures in () if systems else FIGURES.items():
        blocks += _chart(title, measures, alone, "")
    for source, analysis in named.items():
        if reason := analysis.undefined.get("by_repetition"):
            blocks.append(f"{source} has no figures by repetition: {reason}.")
        else:
            blocks += repetition_tables(analysis.tables, source * (len(named) > 1), analysis.notes)
    findings = [_findings(source, one) for source, one in named.items() if one.conditions]
    return Section("Conventions", blocks, [_GAME, *findings] if findings else [])


def _findings(source: str, analysis: GamesAnalysis) -> str:
    sentences = []
    for name, rows in list(analysis.tables.items())[:_MOST_IN_WORDS]:
        one, changes = analysis.conditions.get(name), []
        for measure, words, unit in _IN_WORDS:
            known = [(row.repetition, n.shown) for row in rows if (n := figure(row, measure))]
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


def _chart(title: str, measures: Sequence[str], curves: list[_Curve], who: str) -> list[Block]:
    """`who` is the systems' role and partner, if any system is drawn."""
    notes = [f"Of {len(curves):,} curves, {MAX_LINES} are drawn."] * (len(curves) > MAX_LINES)
    curves = curves[: MAX_LINES // 2] + curves[MAX_LINES // 2 :][-MAX_LINES // 2 :]
    styles = _styles(curves)

    def series(measure: str) -> list[Series]:
        drawn = []
        for place, (name, one) in enumerate(curves):
            shift = 0.03 * (place - (len(curves) - 1) / 2)  # or error bars would hide each other
            points = [(row.repetition + shift, figure(row, measure)) for row in one.by_repetition]
            drawn.append(Series(name, styles[name], points, bool(who) and not one.role))
        return drawn

    traces = {MEASURES[key].heading: own for key in measures if (own := charts.lines(series(key)))}
    if not traces:
        return []
    numbers = sorted({row.repetition for _, one in curves for row in one.by_repetition})
    ends = [numbers[0] - 0.4, numbers[-1] + 0.4]
    x = charts.axis("Repetition", tickvals=numbers[:: 1 + len(numbers) // 10], range=ends)
    plot = charts.panels(traces, x, {}, height=330, shared=False)
    caption = f"Bars are {INTERVALS}. The tables below say what each figure is."
    if not who:
        return [Figure(f"{title} by repetition", caption, plot, notes)]
    charts.name_partners(plot, f"Systems {who}:")
    if not all(one.role for _, one in curves):
        caption += " Dashed lines are other games, for comparison."
    if len(measures) > 1 and curves[0].condition.role == "listener":
        caption += " Solid lines show the words that people said to each system."
    return [Figure(f"{title} by repetition {who}", caption, plot, notes)]
