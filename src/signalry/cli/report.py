"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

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
) -> None:
    """Write tables and figures into one HTML file that works offline."""
    print(f"The report is {build.report(sources, out, title=title)}.")
