"""The section of a report on a lab's own experiment: its conditions, and a game from each."""

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.study import Study
from signalry.records.study_results import StudyResults
from signalry.records.trial import Trial
from signalry.report.about import counted, study_game
from signalry.report.games import clicked_games
from signalry.report.page import Block, Section
from signalry.report.tables import percent
from signalry.report.tables.studies import condition_table

_MOST_GAMES = 6


def people_section(study: Study, results: StudyResults, name: str) -> Section:
    """`name` is empty if the report has one study."""
    blocks: list[Block] = [
        condition_table(results) if results.conditions else "Nobody has played yet."
    ]
    findings = [_findings(results)] if results.conditions else []
    if results.conditions and not study.config["systems"]:
        trials = study.trials(purpose="play")
        boards = (len(trial.listener_board) for trial in trials)
        game = study_game(StudyFolder(study.path).config(), boards)
        findings.insert(0, f"People played {counted(len(trials), 'trial')}. {game}")
        blocks.append(_games(study, trials))
    return Section("People's games", blocks, findings, name)


def _findings(results: StudyResults) -> str:
    return " ".join(
        f"With {row.partner} as partner{f' in {row.condition}' * bool(row.condition)}, "
        f"{found.shown}% of {counted(row.trials['success'], 'trial')} succeeded."
        for row in results.conditions
        if (found := percent(row.success))
    )


def _games(study: Study, trials: list[Trial]) -> Block:
    from signalry.experiments.build import create_game, open_dataset

    first: dict[str, Trial] = {}
    for trial in trials:
        if trial.picks and len(first) < _MOST_GAMES:
            speaker = trial.system if trial.role == "speaker" else "a person"
            first.setdefault(f"{trial.condition or 'First game'}: {speaker} says", trial)
    folder = StudyFolder(study.path)
    config = folder.config()
    caption = "The first trials that were answered, on the listener's board."
    if credit := config.traits.credit:
        caption += f" The pictures are from {credit}."
    try:
        pictures = open_dataset(config, create_game(config), folder).picture
        return clicked_games("Games from the study", caption, first, pictures)
    except SignalryError as error:  # a study is often passed on without its data
        return f"No games are shown: {error}."
