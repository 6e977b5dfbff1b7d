"""The sections of a report on a coupled-learning study."""

from collections.abc import Sequence

from signalry.records.study_results import HUMAN, RECORDED, RoundResults, StudyResults
from signalry.report import charts
from signalry.report.charts import SYSTEMS, Figure, Series
from signalry.report.page import Block, Section
from signalry.report.study_words import SYSTEMS_IN_WORDS, findings, partners, rate, upbringing
from signalry.report.tables import Cell, Number, Table, reasons
from signalry.report.understanding import understanding

_PLAYED = {"comprehension": "Comprehension", "generation": "Generation"}
_BY_PICTURE = {f"{key}_by_picture": f"{title} by picture" for key, title in _PLAYED.items()}
_TESTED = {
    "fresh_comprehension": "Comprehension, fresh descriptions",
    "held_out_comprehension": "Comprehension, held-out items",
    "held_out_generation": "Generation, held-out items",
}
# Recorded people cannot answer a system, so what it says is heard by a simulated listener.
_SPEAKING = "Generation, simulated listener"
_PLAYED_RECORDED = _PLAYED | {"generation": _SPEAKING}
_TESTED_RECORDED = {
    "fresh_comprehension": "First mentions, no history",
    "held_out_comprehension": "Comprehension",
    "held_out_generation": _SPEAKING,
}
_LANGUAGE = {
    "length": "Length",
    "vocabulary": "Vocabulary",
    "new_words": "New words",
    "snd": "SND",
    "mauve": "MAUVE",
}
_OUTCOMES = {
    "success": "Successes",
    "failure": "Failures",
    "timeout": "Time-outs",
    "left": "Left",
    "error": "Model errors",
}


def study_sections(
    name: str,
    results: StudyResults,
    games: Sequence[Block] = (),
    *,
    repeated: bool = False,
    game: str = "",
    before: StudyResults | None = None,
) -> list[Section]:
    """`results` must have one kind of partner. `name` is empty if the report has one study.

    `game` says what the game is, and `before` holds any rounds with other partners before these.
    """
    with_people, recorded = results.partner == HUMAN, results.partner == RECORDED
    intervals = "95% intervals over trials"
    if with_people or recorded or repeated:
        groups = "players" if with_people else "pairs"
        intervals = f"95% intervals over {groups}, where there are three or more"
    who = f" ({results.partner_name})" if results.partner_name and not with_people else ""
    whom = f"With {partners(results)}{who}."
    about = (
        f"The {results.agent} agent plays with {partners(results)}, and is retrained on its "
        f"successes and failures after each round. {SYSTEMS_IN_WORDS}"
    )
    played, tested = (_PLAYED_RECORDED, _TESTED_RECORDED) if recorded else (_PLAYED, _TESTED)
    if recorded:
        about += (
            " A system hears what people really said, with each pair's history. They cannot answer "
            "it, so it speaks to a simulated listener that was fitted to other pairs."
        )
    if results.many_picks:
        about += " A trial succeeds only if the listener picks all the targets and nothing else."
        tested = {key: title.replace("items", "concepts") for key, title in _TESTED.items()}
    if "control" in results.systems:
        about += " Control is the first round's full system, deployed again later."
    if together := rate(results.together, "success"):
        counted = f"{results.together.trials['success']:,} trials" if with_people else "trials"
        alone = "held-out pairs of people" if recorded else f"{results.partner} partners"
        about += (
            f" The {alone} succeed with each other in "
            f"{together.shown}% of {counted} {together.spread}".rstrip()
            + "."
        )
    bars, brackets = f"{whom} Bars are {intervals}.", f"{whom} In brackets: {intervals}."

    def chart_and_table(title: str, measures: dict[str, str], note: str = "") -> list[Block]:
        table = _table(results, title, note + brackets, _percent(measures))
        return [*_chart(results, title, note + bars, measures), table]

    efficiency = f"{bars} A curve further left needs less data for the same accuracy."
    learning: list[Block] = [
        about,
        *_chart(results, "Accuracy by round", bars, played),
        *_chart(results, "Accuracy against trials learned from", efficiency, played, by_data=True),
        _table(results, "Accuracy by round", brackets, _percent(played), counts=True),
    ]
    if results.has_by_picture:
        note = (
            "The share of pictures that the listener rightly picked or left, in the same trials. "
        )
        if together := rate(results.together, "success_by_picture"):
            figure = f"{together.shown}% {together.spread}".rstrip()
            note += f"The partners score {figure} with each other. "
        learning += chart_and_table("Pictures judged rightly", _BY_PICTURE, note)
    if with_people:
        learning.append(_outcomes(results))
    elif recorded:
        learning += chart_and_table("Accuracy on held-out pairs", tested)
    else:
        note = "Fresh descriptions are heard with no history, and counted by trial. " * repeated
        learning += chart_and_table("Accuracy on what was never trained on", tested, note)
    if not with_people and (errors := sum(row.count("error") for _, row in results.rows)):
        learning.append(f"The accuracies leave out {errors:,} trials with an unreadable reply.")
    learned = upbringing(results, before)
    tests, understood = understanding(results, learned)
    learning += [*tests, *games]
    spoken = (
        f"{learned} Length is in words. New words are those that the system used in no earlier "
        "round. SND is how much its descriptions of one thing differ, and MAUVE is how much they "
        "resemble people's"
    )
    spoken += f", by the model {results.mauve_model}." if results.mauve_model else "."
    if with_people:
        spoken += " All are measured on what it said to people in the round, whose amount varies."
    if any(key in one.intervals for _, one in results.rows for key in _LANGUAGE):
        spoken += " Bars and brackets are 95% intervals."
    language: list[Block] = [
        *_chart(results, "Language by round", spoken, _LANGUAGE),
        _table(results, "Language by round", spoken, _LANGUAGE),
    ]
    said = [*findings(results, before, game), *understood]
    return [
        Section("Learning from feedback", learning, said, name),
        Section("Learned language", language, source=name),
    ]


def _percent(measures: dict[str, str]) -> dict[str, str]:
    return {key: f"{title} %" for key, title in measures.items()}


def _systems(results: StudyResults) -> list[str]:
    return list(dict.fromkeys([*SYSTEMS, *results.systems]))


def _rounds(results: StudyResults) -> list[tuple[str, RoundResults]]:
    return sorted(results.rows, key=lambda row: _systems(results).index(row[0]))


def _chart(
    results: StudyResults, title: str, caption: str, measures: dict[str, str], by_data: bool = False
) -> Sequence[Block]:
    def x_of(row: RoundResults, style: int) -> float:
        # Systems are shifted a little, so that their error bars do not hide each other.
        return row.learned_from if by_data else row.round + 0.03 * (style - 2)

    def series(key: str) -> list[Series]:
        return [
            Series(name, style, [(x_of(row, style), rate(row, key)) for row in system.rounds])
            for style, name in enumerate(_systems(results))
            # The control has learned from no more than the first round's system.
            if (system := results.systems.get(name)) and not (by_data and name == "control")
        ]

    traces = {name: own for key, name in measures.items() if (own := charts.lines(series(key)))}
    if not traces:
        return []
    rounds = sorted({one.round for _, one in results.rows})
    x = charts.axis("Round", tickvals=rounds[:: 1 + len(rounds) // 10])
    if by_data:
        x = charts.axis("Trials learned from")
    accuracy = measures is not _LANGUAGE
    y = charts.axis("Accuracy (%)") if accuracy else {}
    plot = charts.panels(traces, x, y, height=330, shared=accuracy)
    charts.name_partners(plot, f"With {partners(results)}:")
    return [Figure(title, caption, plot)]


def _table(
    results: StudyResults,
    title: str,
    caption: str,
    measures: dict[str, str],
    *,
    counts: bool = False,
) -> Table:
    rows: list[list[Cell]] = []
    undefined = []
    for name, one in _rounds(results):
        sizes = [one.learned_from, sum(one.trials.get(key, 0) for key in measures)] * counts
        figures = (rate(one, key) for key in measures)
        rows.append(
            [name, results.partner, *(Number(size, 0) for size in [one.round, *sizes]), *figures]
        )
        undefined += [
            (heading, why)
            for key, heading in measures.items()
            if not rate(one, key) and (why := one.undefined.get(key, one.undefined.get("length")))
        ]
    columns = ["System", "Partners", "Round", *["Learned from", "Trials"] * counts]
    return Table(title, caption, [*columns, *measures.values()], rows, reasons(undefined), keys=3)


def _outcomes(results: StudyResults) -> Table:
    rows: list[list[Cell]] = []
    for name, one in _rounds(results):
        for key, role in _PLAYED.items():
            counts = [one.players[key], *(one.outcomes[key].get(end, 0) for end in _OUTCOMES)]
            rows.append([name, one.model, role, *(Number(n, 0) for n in [one.round, *counts])])
    caption = (
        "Accuracy is the number of successes divided by successes, failures and time-outs. "
        "Excluded players are not counted."
    )
    columns = ["System", "Model", "Role", "Round", "Players", *_OUTCOMES.values()]
    return Table("How trials with people ended", caption, columns, rows, keys=4)
