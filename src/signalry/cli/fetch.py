"""The `fetch` command."""

import sys
from typing import Annotated

import typer

import signalry
from signalry.experiments.fetching import terms


def fetch(name: Annotated[str, typer.Argument(metavar="DATA", help="kilogram or birds.")]) -> None:
    """Download a data set into your cache, and verify it."""
    print(signalry.fetch(name, progress=True))
    print(terms(name), file=sys.stderr)
