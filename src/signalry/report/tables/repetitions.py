"""The tables of repeated games."""

from collections.abc import Mapping, Sequence

from signalry.records.conventions import MEASURES, RepetitionFigures
from signalry.report.tables.table import Cell, Number, Table, count, number, reasons

INTERVALS = "95% jackknife intervals over pairs"
FIGURES = {
    "Accuracy and words": ("accuracy", "words"),
    "Novelty and likeness": ("novelty", "likeness_within", "likeness_between"),
}
_COUNTS = ({"trials": "Trials", "timed_out": "Timed out", "errors": "Errors"}, {"pairs": "Pairs"})
_CAPTIONS = (
    "Accuracy is over the choices that were answered, so it leaves out time-outs and errors. Words "
    "are counted in each utterance.",
    "Novelty is the number of words inserted or substituted since the pair last named the target, "
    "over that utterance's length. Likeness is the cosine between two utterances' sets of words: "
    "within pairs it compares an utterance with that last one, and between pairs it compares "
    "different pairs' utterances for one target. As conventions form, the first rises and the "
    "second falls.",
)


def figure(row: RepetitionFigures, measure: str) -> Number | None:
    return number(getattr(row, measure), MEASURES[measure].format, row.intervals.get(measure))


def repetition_tables(
    conditions: Mapping[str, Sequence[RepetitionFigures]],
    source: str = "",
    notes: Sequence[str] = (),
) -> list[Table]:
    tables = []
    for (title, measures), sizes, about in zip(FIGURES.items(), _COUNTS, _CAPTIONS, strict=True):
        counts = {"repetition": "Repetition"} | sizes
        rows: list[list[Cell]] = []
        undefined = []
        for name, own in conditions.items():
            for row in own:
                counted = (count(getattr(row, key)) for key in counts)
                rows.append([name, *counted, *(figure(row, key) for key in measures)])
                undefined += [p for p in row.undefined.items() if p[0].split(".")[-1] in measures]
        columns = ["Condition", *counts.values(), *(MEASURES[key].heading for key in measures)]
        title = f"{title} by repetition" + (f": {source}" if source else "")
        caption = f"{about} In brackets: {INTERVALS}."
        tables.append(Table(title, caption, columns, rows, [*notes, *reasons(undefined)], keys=2))
    return tables
