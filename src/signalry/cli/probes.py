"""The `acre` and `lexicon` commands."""

from itertools import islice
from typing import Annotated

from typer import Option

from signalry import Run
from signalry.cli.options import Device, Json, RunPath, TestGames
from signalry.cli.tables import new_table, percent, show_table
from signalry.core import SignalryError
from signalry.records.acre import SPEAKERS
from signalry.records.lexicon import Association, Interpretation, Lexicon
from signalry.report.tables import reasons

_LISTED = 3
_LISTED_KINDS = 15
_GRID_COLUMNS = 8


def acre(
    run: RunPath,
    steps: Annotated[
        int | None, Option(help="Train the AND and OR models this many steps.")
    ] = None,
    test_games: TestGames = None,
    seed: Annotated[int | None, Option(help="The seed; it also picks held-out concepts.")] = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Rebuild held-out concepts' messages from their parts, and test the student on them."""
    result = Run(run).acre(
        steps=steps, test_games=test_games, seed=seed, device=device, progress=True
    )
    if json:
        print(result.model_dump_json(indent=2))
        return
    table = new_table("Messages", "Held out %", "Fitted %")
    for key, name in SPEAKERS.items():
        table.add_row(name, *(percent(getattr(s, key)) for s in (result.held_out, result.fitted)))
    show_table(
        f"The student's accuracy, with {len(result.concepts)} concepts held out of ACRe", table
    )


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
    result = Run(run).lexicon() if message is None else Run(run).interpret(message, device=device)
    if json:
        print(result.model_dump_json(indent=2))
    elif isinstance(result, Lexicon):
        _show_lexicon(result)
    else:
        _show_interpretation(result)


def _show_lexicon(result: Lexicon) -> None:
    table = new_table("Feature", "Strongest", "Second", "Third")
    for entry in result.entries:
        table.add_row(entry.feature, *map(_association, entry.symbols[:_LISTED]))
    show_table(f"Symbols in {result.messages:,} messages", table)
    print("In brackets: the correlation (phi) of the feature with the symbol at that position.")
    for note in reasons(list(result.undefined.items())):
        print(note)


def _association(one: Association) -> str:
    place = f"at {one.position}" if one.position else "anywhere"
    return f"{one.symbol} {place} ({one.strength:.2f})"


def _show_interpretation(result: Interpretation) -> None:
    # Names such as "red circle" make a grid.
    rates = {name.rpartition(" ")[::2]: rate for name, rate in result.picks.items()}
    rows, columns = (sorted(set(words)) for words in zip(*rates, strict=True))
    filled = len(rows) > 1 and 2 * len(rates) > len(rows) * len(columns)
    if (
        filled
        and len(columns) <= _GRID_COLUMNS
        and all(len(name.split()) == 2 for name in result.picks)
    ):
        table = new_table("", *columns)
        for row in rows:
            table.add_row(row, *(percent(rates.get((row, column))) for column in columns))
    else:
        table = new_table("Picked most", "%")
        for name, rate in islice(result.picks.items(), _LISTED_KINDS):
            table.add_row(name, percent(rate))
    said = " ".join(map(str, result.message)) or "the empty message"
    show_table(f"What the student picks on hearing {said}: % of each object's images", table)
    uses = [f"{name} ({count:,})" for name, count in islice(result.said_for.items(), _LISTED)]
    if uses:
        print(f"The teacher said it most for: {', '.join(uses)}.")
    else:
        print("The teacher never said it in the run's corpus.")
