"""The `fetch` command."""

import sys
from typing import Annotated

import typer

import signalry
from signalry.cli.options import either
from signalry.experiments.fetching import DATA_SETS, terms


def fetch(
    name: Annotated[str, typer.Argument(metavar="DATA", help=f"{either(DATA_SETS)}.")],
) -> None:
    """Download a data set into your cache, and verify it."""
    print(signalry.fetch(name, progress=True))
    print(terms(name), file=sys.stderr)
