"""The `compare` command."""

from typing import Annotated

from typer import Argument, Option

import signalry
from signalry.cli.options import Json
from signalry.cli.tables import UNLIMITED, difference_cell, formatted, new_table, show_table

_SIDE = "A run, STUDY[:SYSTEM], a folder of seeds, or NAME.sweep.json:KEY=VALUE[,KEY=VALUE]."


def compare(
    a: Annotated[str, Argument(metavar="A", help=_SIDE)],
    b: Annotated[str, Argument(metavar="B", help="The same, to subtract from A.")],
    test_games: Annotated[
        int | None, Option(help="Measure each run's accuracy again, on this many games.")
    ] = None,
    json: Json = False,
) -> None:
    """Show the difference between two conditions, and test it over their seeds."""
    found = signalry.compare(a, b, test_games=test_games, progress=True)
    if json:
        print(found.model_dump_json(indent=2))
        return
    from signalry.metrics.builtin import stored_display  # SciPy is slow to import

    table = new_table("Measure", "A", "B", "A - B [95% interval] (p)", "Sample")
    for row in found.differences:
        display = stored_display(row.measure)
        means = (formatted(mean, display) for mean in (row.a, row.b))
        sample = row.sample if row.interval else "-"
        table.add_row(display.heading, *means, difference_cell(row, display), sample)
    partner = f", with a {found.partner} partner" if found.partner else ""
    show_table(f"A is {found.a} and B is {found.b}{partner}", table, width=UNLIMITED)
    for reason in dict.fromkeys(row.undefined for row in found.differences if row.undefined):
        print(f"- is undefined: {reason}.")
    for note in found.notes:
        print(note)
