"""A study's sections, with games from its first and last rounds."""

from pathlib import Path

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.studies.study import Study
from signalry.records.study_results import RECORDED, StudyResults
from signalry.records.trial import Role, Trial
from signalry.report.about import study_game
from signalry.report.games import clicked_games
from signalry.report.page import Block, Section
from signalry.report.people import people_section
from signalry.report.study import study_sections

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
