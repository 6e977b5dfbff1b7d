"""A study's results as tables in the terminal."""

from signalry.cli.tables import figure, new_table, percent, show_table
from signalry.records.study_results import Rates, StudyResults


def show_study(results: StudyResults, *, json: bool = False, brief: bool = False) -> None:
    if json:
        print(results.model_dump_json(indent=2))
        return
    rows = [(name, row) for name, system in results.systems.items() for row in system.rounds]
    accuracy = new_table("System", "Round", "Comprehension", "Generation", "Fresh", "Held out")
    language = new_table("System", "Round", "Length", "Vocabulary", "New words", "SND", "MAUVE")
    for name, row in rows:
        played = (_with_interval(row, role) for role in ("comprehension", "generation"))
        held_out = f"{percent(row.held_out_comprehension)} / {percent(row.held_out_generation)}"
        accuracy.add_row(name, str(row.round), *played, percent(row.fresh_comprehension), held_out)
        counts = (str(row.vocabulary), str(row.new_words))
        language.add_row(
            name, str(row.round), figure(row.length), *counts, figure(row.snd), figure(row.mauve)
        )
    show_table(
        f"Accuracy in % (95% interval) on {results.world}, with a {results.partner} partner",
        accuracy,
    )
    print(
        "Fresh: comprehension of descriptions that are kept out of play.\n"
        "Held out: both roles, on items that are never trained on.\n"
        f"The {results.partner} partners with each other: "
        f"{_with_interval(results.partners, 'success')}.\n"
    )
    if not brief:
        show_table("Language, on the same boards in every round", language)
        _show_human_games(results)


def _show_human_games(results: StudyResults) -> None:
    games = {name: s.human_games for name, s in results.systems.items() if s.human_games}
    if not games:
        return
    table = new_table("Listener", "First mentions", "All")
    for name, row in games.items():
        table.add_row(name, _with_interval(row, "first_mention"), _with_interval(row, "all"))
    table.add_row("people", *(_with_interval(row, f"people_{k}") for k in ("first_mention", "all")))
    show_table("Comprehension of people's descriptions in real games", table)
    print(
        f"Of {row.trials['first_mention']:,} first mentions and {row.trials['all']:,} trials in "
        f"all; {row.timeouts:,} more timed out, and {row.left_out:,} were left out."
    )


def _with_interval(rates: Rates, name: str) -> str:
    if name not in rates.intervals:
        return "-"
    low, high = rates.intervals[name]
    return f"{percent(getattr(rates, name))} ({100 * low:.0f}-{100 * high:.0f})"
