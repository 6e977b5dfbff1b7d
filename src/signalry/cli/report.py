"""The `report` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from signalry.cli import analyze, options
from signalry.report import build


def report(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...",
            help="Runs, studies, NAME.sweep.json, folders of them, people's games or corpus files.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    metrics: analyze.Metrics = None,
    message: analyze.MessageColumn = None,
    meaning: analyze.MeaningColumns = None,
    group: analyze.GroupColumn = None,
    symbols: analyze.Symbols = None,
    eos: analyze.EndMark = None,
    encoding: options.Encoding = None,
    no_header: options.NoHeader = None,
    sheet: options.Sheet = None,
    by_repetition: analyze.ByRepetition = False,
    round: analyze.Round = None,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write tables and figures into one HTML file that works offline."""
    arguments: dict[str, Any] = locals() | {"meaning": analyze.joined(meaning)}
    build.report(**arguments)
    print(f"The report is {out}.")
