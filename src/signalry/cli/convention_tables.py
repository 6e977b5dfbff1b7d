"""The figures of repeated games as tables in the terminal."""

from collections.abc import Iterable, Sequence

from signalry.cli.tables import UNLIMITED, formatted, new_table, show_table
from signalry.records.conventions import MEASURES, GamesAnalysis, RepetitionFigures
from signalry.report.tables import reasons

_HEADINGS = ("Accuracy\n%", "Words", "Novelty", "Likeness\nwithin", "Likeness\nbetween")


def show_repetitions(title: str, rows: Sequence[RepetitionFigures]) -> None:
    """One table and its notes, or nothing if there are no rows."""
    if rows:
        _show_table(title, rows)
        print("\n".join(_notes(rows)))


def show_games(result: GamesAnalysis) -> None:
    for name, rows in result.tables.items():
        _show_table(f"{result.source}: {name}", rows)
    if reason := result.undefined.get("by_repetition"):
        print(plain(f"{result.source} has no figures by repetition: {reason}."))
    else:
        every_row = [row for rows in result.tables.values() for row in rows]
        read = [plain(f"Read {name} as {how.layout}.") for name, how in result.reading.items()]
        print("\n".join(read + result.notes + _notes(every_row)))


def _show_table(title: str, rows: Sequence[RepetitionFigures]) -> None:
    table = new_table("Rep.", "Trials", "T/E", *_HEADINGS)
    for row in rows:
        cells = (_cell(row, name) for name in MEASURES)
        table.add_row(
            str(row.repetition), f"{row.trials:,}", f"{row.timed_out}/{row.errors}", *cells
        )
    show_table(plain(title), table, width=UNLIMITED)


def _cell(row: RepetitionFigures, name: str) -> str:
    value = formatted(getattr(row, name), MEASURES[name])
    if name not in row.intervals:
        return value
    return value + "\n" + "-".join(formatted(end, MEASURES[name]) for end in row.intervals[name])


def _notes(rows: Iterable[RepetitionFigures]) -> list[str]:
    return [
        "Under each figure is its 95% interval over pairs.",
        "T/E: choices that timed out or ended in an error. Accuracy leaves both out.",
        "Novelty: words added since the pair last named the target, over that length.",
        "Likeness: words shared with that last name, and between different pairs' names.",
        *reasons([pair for row in rows for pair in row.undefined.items()]),
    ]


def plain(text: str | None) -> str:
    """Escapes control characters, so that a file cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text or "")
