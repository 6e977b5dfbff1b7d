"""A study's results as tables in the terminal."""

from signalry.cli.tables import figure, new_table, percent, show_table
from signalry.records.live import Round
from signalry.records.study_results import HUMAN, RECORDED, Rates, StudyResults

_REPETITIONS_SHOWN = 10
_ROLES = ("comprehension", "generation")


def show_study(results: StudyResults, *, json: bool = False, brief: bool = False) -> None:
    if json:
        print(results.model_dump_json(indent=2))
        return
    for part in results.by_partner():
        {HUMAN: _show_with_people, RECORDED: _show_recorded}.get(part.partner, _show_simulated)(
            part
        )
        if part.has_by_picture:
            _show_by_picture(part)
        if part.rows and not brief:
            _show_language(part)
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


def _show_simulated(results: StudyResults) -> None:
    table = new_table("System", "Round", "Comprehension", "Generation", "Fresh", "Held out")
    for name, row in results.rows:
        played = (_with_interval(row, role) for role in _ROLES)
        held_out = f"{percent(row.held_out_comprehension)} / {percent(row.held_out_generation)}"
        table.add_row(name, str(row.round), *played, percent(row.fresh_comprehension), held_out)
    partner = "a simulated partner" + f" ({results.partner_name})" * bool(results.partner_name)
    show_table(f"Accuracy in % (95% interval) on {results.world}, with {partner}", table)
    _explain_sets(results)
    unseen = "concepts and items" if results.many_picks else "items"
    print(
        "Fresh: comprehension of descriptions that are never used in play.\n"
        f"Held out: comprehension / generation, on {unseen} that are never trained on.\n"
        f"The simulated partners with each other: {_with_interval(results.partners, 'success')}.\n"
    )
    if errors := sum(row.count("error") for _, row in results.rows):
        print(f"The accuracies leave out {errors:,} trials in which a reply could not be read.\n")


def _show_recorded(results: StudyResults) -> None:
    table = new_table("System", "Round", "In play", "Held out", "First mentions", "Generation")
    names = (
        "comprehension",
        "held_out_comprehension",
        "fresh_comprehension",
        "held_out_generation",
    )
    for name, row in results.rows:
        table.add_row(name, str(row.round), *(_with_interval(row, key) for key in names))
    show_table(f"Accuracy in % (95% interval) on {results.world}, with recorded people", table)
    print(
        "In play: comprehension of the round's pairs, with each pair's history.\n"
        "Held out: the same, of pairs that are never learned from. First mentions: of those\n"
        "pairs, with no history. Generation: on their boards, with a simulated listener.\n"
        f"The held-out people with each other: {_with_interval(results.partners, 'success')}.\n"
    )


def _show_with_people(results: StudyResults) -> None:
    def counted(rates: Rates, name: str) -> str:
        return f"{_with_interval(rates, name)} of {rates.trials[name]:,}"

    def unanswered(rates: Rates) -> str:
        return "/".join(str(rates.count(outcome)) for outcome in ("timeout", "left", "error"))

    table = new_table("System", "Round", "Model", "Comprehension", "Generation", "T/L/E")
    for name, row in results.rows:
        figures = (counted(row, role) for role in _ROLES)
        table.add_row(name, str(row.round), row.model, *figures, unanswered(row))
    title = f"Accuracy in % (95% interval over players) on {results.world}, with people"
    if results.rows or not results.conditions:
        show_table(title, table)
    if results.conditions:
        table = new_table("Condition", "Partner", "Accuracy", "T/L/E")
        for one in results.conditions:
            table.add_row(one.condition, one.partner, counted(one, "success"), unanswered(one))
        show_table("Accuracy in % (95% interval over players) by condition, in both roles", table)
    _explain_sets(results)
    print(
        "T/L/E: trials that timed out, that a player left, and in which the model failed.\n"
        "Time-outs count as failures. The other two are left out of the accuracy.\n"
        "An interval needs three players, or three pairs.\n"
        f"People with each other: {counted(results.together, 'success')}.\n"
    )


def _explain_sets(results: StudyResults) -> None:
    if results.many_picks:
        print(f"A success in the {results.game} game is picking exactly the targets.")


def _show_by_picture(results: StudyResults) -> None:
    table = new_table("System", "Round", "Comprehension by picture", "Generation by picture")
    for name, row in results.rows:
        figures = (_with_interval(row, f"{role}_by_picture") for role in _ROLES)
        table.add_row(name, str(row.round), *figures)
    show_table("Pictures judged rightly in % (95% interval), in the same trials", table)
    partners = "People" if results.partner == HUMAN else "The simulated partners"
    together = _with_interval(results.together, "success_by_picture")
    print(f"{partners} with each other, by picture: {together}.\n")


def _show_language(results: StudyResults) -> None:
    table = new_table("System", "Round", "Length", "Vocabulary", "New words", "SND", "MAUVE")
    for name, row in results.rows:
        counts = (figure(row.length), str(row.vocabulary), str(row.new_words))
        table.add_row(name, str(row.round), *counts, figure(row.snd), figure(row.mauve))
    where = "on the same boards in every round"
    show_table(f"Language, {'in play with people' if results.partner == HUMAN else where}", table)


def _show_human_games(results: StudyResults) -> None:
    games = {name: s.human_games for name, s in results.systems.items() if s.human_games}
    if not games:
        return
    table = new_table("Listener", "First mentions", "All", "All, with history")
    for name, row in games.items():
        remembering = _with_interval(row.with_history, "all") if row.with_history else ""
        table.add_row(
            name, *(_with_interval(row, k) for k in ("first_mention", "all")), remembering
        )
    first, every = (_with_interval(row, f"people_{k}") for k in ("first_mention", "all"))
    table.add_row("people", first, "", every)
    show_table("Comprehension of people's descriptions in real games", table)
    print(
        f"Of {row.trials['first_mention']:,} first mentions and {row.trials['all']:,} trials in "
        f"all; {row.timeouts:,} more timed out, and {row.left_out:,} were left out."
    )
    curves = {
        name: one.with_history.by_repetition for name, one in games.items() if one.with_history
    }
    if row.with_history and len(row.with_history.by_repetition) > 1:
        curves["people"] = row.with_history.people_by_repetition
        shown = [one.repetition for one in row.with_history.by_repetition][:_REPETITIONS_SHOWN]
        table = new_table("Listener", *map(str, shown))
        for name, curve in curves.items():
            accuracy = {one.repetition: one.accuracy for one in curve}
            table.add_row(name, *(percent(accuracy.get(repetition)) for repetition in shown))
        show_table("The same with history, in %, by repetition", table)


def _with_interval(rates: Rates, name: str) -> str:
    if name not in rates.intervals:
        return percent(getattr(rates, name))
    low, high = rates.intervals[name]
    return f"{percent(getattr(rates, name))} ({100 * low:.0f}-{100 * high:.0f})"
