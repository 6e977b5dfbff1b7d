"""A study's results as tables in the terminal."""

from signalry.cli.tables import figure, new_table, percent, show_table
from signalry.records.live import Round
from signalry.records.study_results import HUMAN, Rates, RoundResults, StudyResults

Rows = list[tuple[str, RoundResults]]
_ROLES = ("comprehension", "generation")


def show_study(results: StudyResults, *, json: bool = False, brief: bool = False) -> None:
    if json:
        print(results.model_dump_json(indent=2))
        return
    for part in results.by_partner():
        rows = [(name, row) for name, system in part.systems.items() for row in system.rounds]
        (_show_with_people if part.partner == HUMAN else _show_simulated)(part, rows)
        if rows and not brief:
            _show_language(part, rows)
            _show_human_games(part)


def show_round(round: Round, *, json: bool) -> None:
    if json:
        print(round.model_dump_json(indent=2))
        return
    table = new_table("System", "Plays with", "New model %", "Old model %", "Held-out trials")
    for name, one in round.systems.items():
        figures = []
        if check := one.check:
            figures = [percent(check.accuracy), percent(check.previous_accuracy), str(check.trials)]
        table.add_row(name, one.version, *figures)
    show_table(f"Round {round.number} is open", table)
    for one in round.systems.values():
        if one.check and one.check.fault:
            print(f"{one.check.candidate} was not deployed: {one.check.fault}.")


def _show_simulated(results: StudyResults, rows: Rows) -> None:
    table = new_table("System", "Round", "Comprehension", "Generation", "Fresh", "Held out")
    for name, row in rows:
        played = (_with_interval(row, role) for role in _ROLES)
        held_out = f"{percent(row.held_out_comprehension)} / {percent(row.held_out_generation)}"
        table.add_row(name, str(row.round), *played, percent(row.fresh_comprehension), held_out)
    show_table(f"Accuracy in % (95% interval) on {results.world}, with a simulated partner", table)
    _explain_sets(results)
    unseen = "items" if results.game == "ref" else "concepts and items"
    print(
        "Fresh: comprehension of descriptions that are kept out of play.\n"
        f"Held out: both roles, on {unseen} that are never trained on.\n"
        f"The simulated partners with each other: {_with_interval(results.partners, 'success')}.\n"
    )


def _show_with_people(results: StudyResults, rows: Rows) -> None:
    def counted(rates: Rates, name: str) -> str:
        return f"{_with_interval(rates, name)} of {rates.trials[name]:,}"

    table = new_table("System", "Round", "Comprehension", "Generation", "T/L/E")
    for name, row in rows:
        unanswered = "/".join(str(row.count(outcome)) for outcome in ("timeout", "left", "error"))
        table.add_row(name, str(row.round), *(counted(row, role) for role in _ROLES), unanswered)
    title = f"Accuracy in % (95% interval over players) on {results.world}, with people"
    show_table(title, table)
    _explain_sets(results)
    print(
        "T/L/E: trials that timed out, that a player left, and in which the model failed.\n"
        "Time-outs count against the accuracy; the other two are not in it.\n"
        f"People with each other: {counted(results.together, 'success')}.\n"
    )


def _explain_sets(results: StudyResults) -> None:
    if results.game != "ref":
        print(f"A success in the {results.game} game is all the targets, and nothing else.")


def _show_language(results: StudyResults, rows: Rows) -> None:
    table = new_table("System", "Round", "Length", "Vocabulary", "New words", "SND", "MAUVE")
    for name, row in rows:
        counts = (str(row.vocabulary), str(row.new_words))
        table.add_row(
            name, str(row.round), figure(row.length), *counts, figure(row.snd), figure(row.mauve)
        )
    where = (
        "in play with people" if results.partner == HUMAN else "on the same boards in every round"
    )
    show_table(f"Language, {where}", table)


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
        return percent(getattr(rates, name))
    low, high = rates.intervals[name]
    return f"{percent(getattr(rates, name))} ({100 * low:.0f}-{100 * high:.0f})"
