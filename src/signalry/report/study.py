"""The sections of a report on a coupled-learning study."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.studies.study import Study
from signalry.records.study_results import HUMAN, RECORDED, RoundResults, StudyResults
from signalry.records.trial import Role, Trial
from signalry.report import charts
from signalry.report.about import study_game
from signalry.report.charts import Figure, Series
from signalry.report.games import clicked_games
from signalry.report.page import Block, Section
from signalry.report.people import people_section
from signalry.report.study_words import findings, introduction, partners, training_history
from signalry.report.tables import Number, Table
from signalry.report.tables import studies as tables
from signalry.report.tables.studies import SYSTEMS, ByRound

_ROLES: dict[Role, str] = {"listener": "hears", "speaker": "says"}


def sections_with_games(path: Path, name: str) -> list[Section]:
    study, config = Study(path), StudyFolder(path).config()
    results = study.results
    if not config.systems:
        return [people_section(study, results, name)]
    parts, sections = results.by_partner(), []
    for before, part in zip([None, *parts], parts, strict=False):
        partners = f"{name or 'the rounds'} with {part.partner} partners"
        played = _played(study, part)
        boards = [len(trial.listener_board) for own in played.values() for trial in own]
        sections += study_sections(
            partners if len(parts) > 1 else name,
            part,
            [_games(config, part, played)],
            repeated=bool(config.repetitions),
            game=study_game(config, boards),
            before=before,
        )
    return sections + ([people_section(study, results, name)] if results.conditions else [])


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
    played, *others = tables.accuracy_tables(results, repeated)
    efficiency = replace(
        played,
        title="Accuracy against trials learned from",
        caption=f"{played.caption} A curve further left needs less data for the same accuracy.",
    )
    learning: list[Block] = [introduction(results), *_chart(results, played)]
    learning += [*_chart(results, efficiency, by_data=True), played]
    for table in others:
        learning += [*_chart(results, table), table]
    if results.partner == HUMAN:
        learning.append(tables.outcome_table(results))
    history = training_history(results, before)
    for recorded in tables.tests_on_people(results):
        overall, *by_repetition = tables.understanding_tables(results, recorded, history)
        learning += [*map(_repetition_chart, by_repetition), overall, *by_repetition]
    language = tables.language_table(results, history)
    return [
        Section(
            "Learning from feedback", [*learning, *games], findings(results, before, game), name
        ),
        Section("Learned language", [*_chart(results, language), language], source=name),
    ]


def _chart(results: StudyResults, table: ByRound, *, by_data: bool = False) -> list[Figure]:
    def x_of(row: RoundResults, style: int) -> float:
        # Systems are shifted a little, so that their error bars do not hide each other.
        return row.learned_from if by_data else row.round + 0.03 * (style - 2)

    def lines(key: str) -> list[charts.Json]:
        series = [
            Series(name, style, [(x_of(r, style), tables.rate(r, key)) for r in system.rounds])
            for style, name in enumerate(tables.systems(results))
            # The control has learned from no more than the first round's system.
            if (system := results.systems.get(name)) and not (by_data and name == "control")
        ]
        return charts.lines(series)

    traces = {name: own for key, name in table.measures.items() if (own := lines(key))}
    if not traces:
        return []
    rounds = sorted({one.round for _, one in results.rows})
    x = charts.axis("Round", tickvals=rounds[:: 1 + len(rounds) // 10])
    if by_data:
        x = charts.axis("Trials learned from")
    accuracy = table.columns[-1].endswith("%")
    y = charts.axis("Accuracy (%)") if accuracy else {}
    plot = charts.panels(traces, x, y, height=330, shared=accuracy)
    charts.name_partners(plot, f"With {partners(results)}:")
    return [Figure(table.title, table.caption, plot)]


def _repetition_chart(table: Table) -> Figure:
    """A line for each listener. The last is the people."""
    repetitions, *curves = (
        [cell if isinstance(cell, Number) else None for cell in cells] for cells in table.by_column
    )
    places, names = [one.value for one in repetitions if one], table.columns[1:]
    order = list(dict.fromkeys([*SYSTEMS, *names]))
    series = [
        Series(name, order.index(name), list(zip(places, own, strict=True)), name == names[-1])
        for name, own in zip(names, curves, strict=True)
    ]
    x = charts.axis("Repetition", dtick=1 + len(places) // 10)
    plot = charts.panels({"": charts.lines(series)}, x, charts.axis("Accuracy (%)"), height=320)
    return Figure(table.title, table.caption, plot)


def _played(study: Study, results: StudyResults) -> dict[tuple[str, int, Role], list[Trial]]:
    """The first system's trials in its first and last rounds, if both players made their moves."""
    rounds = [(name, row.round) for name, row in results.rows if any(row.trials.values())]
    rounds = [one for one in rounds if one[0] == rounds[0][0]]
    return {
        (system, number, role): [
            trial
            for trial in study.trials(system=system, round=number, role=role, purpose="play")
            if trial.outcome in ("success", "failure")
        ]
        for system, number in dict.fromkeys(rounds[:1] + rounds[-1:])
        for role in _ROLES
    }


def _games(
    config: StudyConfig, results: StudyResults, played: dict[tuple[str, int, Role], list[Trial]]
) -> Block:
    from signalry.experiments.build import create_game, open_dataset

    trials: dict[str, Trial] = {}
    for (system, number, role), own in played.items():
        for trial in own[:1]:
            about = f" (the concept is {trial.concept})" if trial.accuracy is not None else ""
            trials[f"Round {number}{about}, {system} {_ROLES[role]}"] = trial
    if not trials:
        return "No games are shown: no system has finished one yet."
    partner = f"{results.partner} partner"
    if results.partner == RECORDED:
        partner = "recorded speaker and a simulated listener"
    caption = (
        f"The system's first finished game in each role, won or lost, with a {partner}. The board "
        "is the listener's."
    )
    if credit := config.traits.credit:
        recalled = config.traits.crowd_descriptions and config.partner == results.partner
        words = " and the partner's words" * recalled
        caption += f" The pictures{words} are from {credit}."
    try:
        pictures = open_dataset(config, create_game(config)).picture
        return clicked_games("Games from the study", caption, trials, pictures)
    except SignalryError as error:  # a study is often passed on without its data
        return f"No games are shown: {error}."
