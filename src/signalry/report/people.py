"""The section of a report on a lab's own experiment: its conditions, and a game from each."""

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.people.without_models import game_and_dataset, plain_stimuli
from signalry.experiments.studies.study import Study
from signalry.records.study_results import StudyResults
from signalry.records.trial import Trial
from signalry.report.games import clicked_games
from signalry.report.page import Block, Section
from signalry.report.tables import Cell, Number, Table, number

_MOST_GAMES = 6


def people_section(study: Study, results: StudyResults, name: str) -> Section:
    """`name` is empty if the report has one study."""
    blocks: list[Block] = [_accuracy(results) if results.conditions else "Nobody has played yet."]
    if results.conditions and not study.config["systems"]:
        blocks.append(_games(study))
    return Section("People's games" + f": {name}" * bool(name), blocks)


def _accuracy(results: StudyResults) -> Table:
    rows: list[list[Cell]] = []
    for row in results.conditions:
        outcomes = (row.count(outcome) for outcome in ("timeout", "left", "error"))
        counts = (Number(n, 0) for n in (row.players["success"], row.trials["success"], *outcomes))
        success = number(row.success, 1, row.intervals.get("success"), scale=100)
        rows.append([row.condition or "", row.partner, success, *counts])
    columns = ["Condition", "Partner", "Accuracy %", "Players or pairs", "Trials"]
    caption = (
        "Accuracy is the number of successes divided by successes, failures and time-outs, over "
        "both roles and all repetitions. In brackets: 95% bootstrap intervals over players or "
        "pairs. Excluded players are not counted."
    )
    return Table("Accuracy by condition", caption, [*columns, "Time-outs", "Left", "Errors"], rows)


def _games(study: Study) -> Block:
    first: dict[str, Trial] = {}
    for trial in study.trials(purpose="play"):
        if trial.picks and len(first) < _MOST_GAMES:
            speaker = trial.system if trial.role == "speaker" else "a person"
            first.setdefault(f"{trial.condition or 'First game'}: {speaker} says", trial)
    config = StudyFolder(study.path).config()
    caption = "The first trials that were answered, on the listener's board."
    if credit := config.traits.credit:
        caption += f" The pictures are from {credit}."
    try:
        stimuli = plain_stimuli(config) or game_and_dataset(config)[1]
        return clicked_games("Games from the study", caption, first, stimuli.picture)
    except SignalryError as error:  # a study is often passed on without its data
        return f"No games are shown: {error}."
