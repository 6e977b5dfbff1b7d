"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

from signalry.cli import options
from signalry.report import build


def report(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...", help="Runs, studies, folders of them, or corpus files."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    message: options.Message = None,
    meaning: options.Meaning = None,
    group: options.Group = None,
    symbols: options.Symbols = None,
    eos: options.EndMark = None,
) -> None:
    """Write tables and figures into one HTML file that works offline."""
    build.report(
        sources,
        out,
        title=title,
        message=message,
        meaning=",".join(meaning) if meaning else None,
        group=group,
        symbols=symbols,
        eos=eos,
    )
    print(f"The report is {out}.")
