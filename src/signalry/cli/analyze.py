"""The `analyze` command."""

from pathlib import Path
from typing import Annotated

import typer

import signalry
from signalry.cli import options
from signalry.cli.options import Json
from signalry.cli.tables import new_table, show_table
from signalry.records.analysis import Analysis
from signalry.report.tables import reasons

_ROWS = {
    "rows": "Rows",
    "distinct_messages": "Distinct messages",
    "distinct_meanings": "Distinct meanings",
    "message_length": "Mean length",
    "vocabulary_size": "Symbols in use",
    "message_entropy": "H(M), {unit}",
    "meaning_entropy": "H(C), {unit}",
    "entropy": "H(M|C), {unit}",
    "mutual_information": "Mutual information, {unit}",
    "ami": "AMI",
    "posdis": "Posdis",
    "bosdis": "Bosdis",
}
_GROUP_COLUMNS = {
    "rows": "Rows",
    "entropy": "H(M|C)",
    "ami": "AMI",
    "posdis": "Posdis",
    "bosdis": "Bosdis",
}


def analyze(
    source: Annotated[Path, typer.Argument(metavar="FILE|RUN", help="A file, or a run's folder.")],
    message: options.Message = None,
    meaning: options.Meaning = None,
    group: options.Group = None,
    symbols: options.Symbols = None,
    eos: options.EndMark = None,
    keep_tail: Annotated[
        bool, typer.Option("--keep-tail", help="Count the end mark and what follows it.")
    ] = False,
    distance: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[,NAME...]", help="hamming, euclidean, cosine, edit, hausdorff."),
    ] = None,
    unit: Annotated[str, typer.Option(help="nats or bits.")] = "nats",
    weighting: Annotated[str, typer.Option(help="Of H(M|C): by meaning or by row.")] = "meaning",
    normalizer: Annotated[
        str, typer.Option(help="Of AMI: arithmetic, max, min or geometric.")
    ] = "arithmetic",
    edit_scale: Annotated[
        str, typer.Option(help="Divide edits by the mean length, the longer, or none.")
    ] = "mean",
    method: Annotated[str, typer.Option(help="Of topsim: spearman or pearson.")] = "spearman",
    max_rows: Annotated[
        int | None, typer.Option(help="The most distinct rows for an exact topsim.")
    ] = None,
    resamples: Annotated[int, typer.Option(help="For topsim's interval and test, or 0.")] = 999,
    seed: Annotated[int, typer.Option(help="Decides samples and resamples.")] = 0,
    json: Json = False,
) -> None:
    """Measure a language: entropy, AMI, topsim, posdis, bosdis and more."""
    result = signalry.analyze(
        source,
        message=message,
        meaning=",".join(meaning) if meaning else None,
        group=group,
        symbols=symbols,
        eos=eos,
        keep_tail=keep_tail,
        distance=",".join(distance) if distance else None,
        unit=unit,
        weighting=weighting,
        normalizer=normalizer,
        edit_scale=edit_scale,
        method=method,
        max_rows=max_rows,
        resamples=resamples,
        seed=seed,
        progress=True,
    )
    if json:
        print(result.model_dump_json(indent=2))
    else:
        _show_analysis(result)


def _show_analysis(result: Analysis) -> None:
    reading, conventions = result.reading, result.conventions
    table = new_table("Measure", "Value")
    for key, title in _ROWS.items():
        table.add_row(title.format(unit=conventions.unit), _number(getattr(result, key)))
    show_table(_plain(result.source), table)

    table = new_table("Meaning distance", "Topsim", "95% interval", "Mantel p", "Rows")
    for name, value in result.topsim.items():
        cells = ["-"] * 3
        if details := result.topsim_details.get(name):
            interval = " to ".join(map(_number, details.interval or [None]))
            cells = [interval, _number(details.p_value), _number(details.rows)]
        table.add_row(name, _number(value), *cells)
    show_table(f"Topsim: {conventions.method}, edit scale {conventions.edit_scale}", table)

    if result.groups:
        table = new_table(_plain(reading.group), *_GROUP_COLUMNS.values(), *result.topsim)
        for name, group in result.groups.items():
            values = [*(getattr(group, key) for key in _GROUP_COLUMNS), *group.topsim.values()]
            table.add_row(_plain(name), *map(_number, values))
        show_table("Groups, with topsim for each distance", table)

    ending = "no end mark" if reading.eos is None else f"the end mark {reading.eos!r}"
    lines = [
        f"Read as {reading.format}: {reading.symbols} in {reading.message!r}, with {ending}"
        f"{' and its tail kept' if reading.keep_tail else ''}; meanings in "
        f"{', '.join(map(repr, reading.meaning)) or 'no column'}.",
        f"H(M|C) is weighted by {conventions.weighting}; AMI has the {conventions.normalizer} "
        "normalizer.",
        *result.notes,
        *reasons(
            [pair for one in (result, *result.groups.values()) for pair in one.undefined.items()]
        ),
    ]
    print("\n".join(map(_plain, lines)))


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:z.3f}"


def _plain(text: str | None) -> str:
    """A file's control characters must not reach the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text or "")
