"""The tables of a language: the figures of `analyze`, and the lexicon."""

from collections.abc import Mapping

from signalry.records.analysis import BETWEEN, Analysis, Display, Figures
from signalry.records.lexicon import Lexicon
from signalry.report.tables.table import Cell, Table, count, number, p_value, percent, reasons

_LISTED_SYMBOLS = 3


def analysis_tables(analysis: Analysis) -> list[Table]:
    """Each has a row for the whole source, and one for each group."""
    from signalry.metrics.builtin import BUILT_IN  # NumPy is slow to import
    from signalry.metrics.metric import BOTH, displays

    built_in, conventions = BUILT_IN.values(), analysis.conventions
    sizes = displays(metric for metric in built_in if metric.needs != BOTH)
    links = displays(metric for metric in built_in if metric.needs == BOTH)
    unit = f"Entropies are in {conventions.unit}."
    tables = [
        _metrics(analysis, "Size of the language", unit, sizes),
        _metrics(
            analysis, "Consistency and disentanglement", f"{unit} {conventions.summary}", links
        ),
    ]
    if analysis.displays:
        caption = "Each is computed from all the messages of its part."
        tables.append(_metrics(analysis, "Added metrics", caption, analysis.displays, "metrics."))
    return [*tables, _topsims(analysis)]


def _metrics(
    analysis: Analysis, title: str, caption: str, shown: Mapping[str, Display], prefix: str = ""
) -> Table:
    rows: list[list[Cell]] = [
        [name, *(number(one.value(key), how.format) for key, how in shown.items())]
        for name, one in _parts(analysis)
    ]
    columns = [analysis.reading.group or "Part", *(how.heading for how in shown.values())]
    return Table(title, caption, columns, rows, _notes(analysis, *(prefix + key for key in shown)))


def _topsims(analysis: Analysis) -> Table:
    rows: list[list[Cell]] = []
    repeat, conventions = analysis.meanings_repeat, analysis.conventions
    for name, one in _parts(analysis):
        for distance in one.topsim:
            first, *rest = (
                number(v, ".3f", ends) for v, ends in one.topsims(distance, both=repeat)
            )
            cells: list[Cell] = [None] * 3
            if how := one.topsim_details.get(distance):
                cells = [p_value(how.p_value), count(how.meanings), count(how.rows)]
            rows.append([name, distance, first, cells[0], *rest, *cells[1:]])
    caption = (
        f"{conventions.method.title()}'s correlation between the distances of meanings and the "
        f"edit distances of their messages (edit scale: {conventions.edit_scale}), with a 95% "
        "jackknife interval and a one-sided Mantel test, both over whole meanings."
    )
    values = ["Topsim between", "Mantel p", "Topsim"] if repeat else ["Topsim", "Mantel p"]
    return Table(
        "Topographic similarity",
        f"{caption} {BETWEEN}" if repeat else caption,
        [analysis.reading.group or "Part", "Meaning distance", *values, "Meanings", "Rows"],
        rows,
        _notes(analysis, "topsim"),
        keys=2,
    )


def _parts(analysis: Analysis) -> list[tuple[str, Figures]]:
    return [("all rows", analysis), *analysis.groups.items()]


def _notes(analysis: Analysis, *keys: str) -> list[str]:
    pairs = (pair for _, one in _parts(analysis) for pair in one.undefined.items())
    return reasons((key, why) for key, why in pairs if key.startswith(keys))


def lexicon_table(lexicons: Mapping[str, Lexicon]) -> Table:
    rows: list[list[Cell]] = []
    notes = []
    for name, lexicon in lexicons.items():
        notes += reasons(
            (feature, f"in {name}, {why}") for feature, why in lexicon.undefined.items()
        )
        rows += (
            [
                *(name, entry.feature, str(one.symbol), str(one.position or "any")),
                *(number(one.strength), percent(one.with_feature), percent(one.without_feature)),
            ]
            for entry in lexicon.entries
            for one in entry.symbols[:_LISTED_SYMBOLS]
        )
    return Table(
        "The strongest symbols for each feature",
        "Phi is the correlation between a meaning having the feature and its message having the "
        "symbol at that position. The last columns give how many messages have it there, with the "
        "feature and without. A pair must occur together three times to be listed.",
        ["Language", "Feature", "Symbol", "Position", "Phi", "With %", "Without %"],
        rows,
        notes,
        keys=4,
    )
