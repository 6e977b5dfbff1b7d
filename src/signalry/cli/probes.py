"""The `acre` and `lexicon` commands."""

from itertools import islice
from typing import Annotated

from typer import Option

from signalry import Run
from signalry.cli.options import Device, Json, RunPath, TestGames
from signalry.cli.tables import show_result
from signalry.core import SignalryError, flatten
from signalry.records.lexicon import Interpretation
from signalry.report.tables import Cell, Table, percent
from signalry.report.tables.languages import lexicon_table
from signalry.report.tables.runs import Scores, acre_table

_LISTED = 3
_LISTED_KINDS = 15
_GRID_COLUMNS = 8


def acre(
    run: RunPath,
    steps: Annotated[int | None, Option(help="How many steps the AND and OR models train.")] = None,
    test_games: TestGames = None,
    seed: Annotated[
        int | None, Option(help="The random seed, which also picks the concepts to hold out.")
    ] = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Test whether messages can be rebuilt from their parts (ACRe).

    Models of AND and OR learn to combine the teacher's messages, and the student hears what they
    make for concepts that they never saw.
    """
    result = Run(run).acre(
        steps=steps, test_games=test_games, seed=seed, device=device, progress=True
    )
    table = acre_table([Scores(result.game, flatten(result.model_dump()))])
    table.notes.append(f"{len(result.concepts)} concepts were held out of ACRe.")
    show_result(result, table, json=json)


def lexicon(
    run: RunPath,
    message: Annotated[
        str | None, Option(help='Show what the student picks for this message, such as "2 9 4".')
    ] = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Show which symbols go with which colour, shape or operator."""
    if run.is_file():
        raise SignalryError(
            f"{run} is a file, and this command takes a run's folder; the lexicon of a file of "
            "messages is in the page that `signalry report FILE --out report.html` writes"
        )
    opened = Run(run)
    if message is None:
        result = opened.lexicon()
        table = lexicon_table({opened.config["game"]: result})
        table.notes.insert(0, f"From {result.messages:,} messages.")
        show_result(result, table, json=json)
    else:
        heard = opened.interpret(message, device=device)
        show_result(heard, _picks(heard), json=json)


def _picks(result: Interpretation) -> Table:
    # Names such as "red circle" make a grid.
    rates = {name.rpartition(" ")[::2]: rate for name, rate in result.picks.items()}
    rows, columns = (sorted(set(words)) for words in zip(*rates, strict=True))
    filled = len(rows) > 1 and 2 * len(rates) > len(rows) * len(columns)
    if (
        filled
        and len(columns) <= _GRID_COLUMNS
        and all(len(name.split()) == 2 for name in result.picks)
    ):
        headings = ["", *columns]
        cells: list[list[Cell]] = [
            [row, *(percent(rates.get((row, column))) for column in columns)] for row in rows
        ]
    else:
        headings = ["Picked most", "%"]
        cells = [
            [name, percent(rate)] for name, rate in islice(result.picks.items(), _LISTED_KINDS)
        ]
    said = " ".join(map(str, result.message)) or "the empty message"
    note = "The teacher never said it in the run's corpus."
    if uses := [f"{name} ({count:,})" for name, count in islice(result.said_for.items(), _LISTED)]:
        note = f"The teacher said it most for: {', '.join(uses)}."
    caption = "In percent of each object's images."
    return Table(f"What the student picks on hearing {said}", caption, headings, cells, [note])
