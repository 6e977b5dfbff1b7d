"""Games from a study's first and last rounds, with their pictures."""

from pathlib import Path

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.study import Study
from signalry.records.study_results import RECORDED, StudyResults
from signalry.records.trial import Role, Trial
from signalry.report.games import clicked_games
from signalry.report.page import Block, Section
from signalry.report.people import people_section
from signalry.report.study import study_sections

_ROLES: dict[Role, str] = {"listener": "hears", "speaker": "says"}


def sections_with_games(path: Path, name: str) -> list[Section]:
    study = Study(path)
    results = study.results
    if not study.config["systems"]:
        return [people_section(study, results, name)]
    parts, sections = results.by_partner(), []
    repeated = bool(study.config["repetitions"])
    for part in parts:
        partners = f"with {part.partner} partners" * (len(parts) > 1)
        heading = ", ".join(filter(None, (name, partners)))
        sections += study_sections(heading, part, [_games(study, part)], repeated=repeated)
    return sections + ([people_section(study, results, name)] if results.conditions else [])


def _games(study: Study, results: StudyResults) -> Block:
    from signalry.experiments.build import create_game, open_dataset

    config = StudyFolder(study.path).config()
    system = config.systems[0]
    trials: dict[str, Trial] = {}
    rows = results.systems[system].rounds if system in results.systems else []
    played = [row.round for row in rows if any(row.trials.values())]
    for number in dict.fromkeys(played[:1] + played[-1:]):
        for role, verb in _ROLES.items():
            for trial in study.trials(system=system, round=number, role=role, purpose="play")[:1]:
                about = f" (the concept is {trial.concept})" if trial.accuracy is not None else ""
                trials[f"Round {number}{about}, {system} {verb}"] = trial
    if not trials:
        return f"No games are shown: {system} has played none yet."
    partner = f"{results.partner} partner"
    if results.partner == RECORDED:
        partner = "recorded speaker and a simulated listener"
    caption = (
        f"The system's first game in each role, whatever its outcome, with a {partner}. The board "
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
