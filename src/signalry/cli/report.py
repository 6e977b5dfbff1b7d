"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

from signalry.report import build

Name = str | None


def report(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...", help="Runs, studies, folders of them, or corpus files."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    message: Annotated[Name, typer.Option(metavar="COL", help="A file's messages.")] = None,
    meaning: Annotated[
        list[str] | None, typer.Option(metavar="COL[,COL...]", help="A file's meanings.")
    ] = None,
    group: Annotated[Name, typer.Option(metavar="COL", help="Also for each value of it.")] = None,
    symbols: Annotated[Name, typer.Option(help="numbers, words or letters.")] = None,
    eos: Annotated[Name, typer.Option(metavar="SYMBOL", help="A file's end mark.")] = None,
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
