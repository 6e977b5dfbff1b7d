"""The `compare` command."""

from typing import Annotated

from typer import Argument, Option

import signalry
from signalry.cli.options import Json
from signalry.cli.tables import show_result
from signalry.report.tables.sweeps import comparison_table

_SIDE = "A run, STUDY[:SYSTEM], a folder of seeds, or NAME.sweep.json:KEY=VALUE[,KEY=VALUE]."


def compare(
    a: Annotated[str, Argument(metavar="A", help=_SIDE)],
    b: Annotated[
        str, Argument(metavar="B", help="The condition to subtract from A, named in the same way.")
    ],
    test_games: Annotated[
        int | None, Option(help="Measure each run's accuracy again, on this many games.")
    ] = None,
    json: Json = False,
) -> None:
    """Test the difference between two conditions over their seeds."""
    found = signalry.compare(a, b, test_games=test_games, progress=True)
    show_result(found, comparison_table(found), json=json)
