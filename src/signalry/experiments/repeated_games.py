"""Finds the trials of repeated games in a study, in people's games or in memory."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from signalry.core import Location, SignalryError
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.people.folder import LiveFolder
from signalry.experiments.studies.study import Study
from signalry.formats import human_games
from signalry.formats.tables import TableOptions
from signalry.records.conventions import GamesAnalysis
from signalry.records.trial import Trial


def holds_games(source: object, options: TableOptions | None = None) -> bool:
    """Whether `source` is games, and cannot be read as a language."""
    if not isinstance(source, str | PathLike) or RunFolder(path := Path(source)).exists:
        return False
    return StudyFolder(path).exists or human_games.holds_games(path, options)


def analyze_games(
    source: Location | Iterable[Any], round: int | None = None, options: TableOptions | None = None
) -> GamesAnalysis:
    from signalry.analysis.conditions import measure_games  # SciPy is slow to import

    if isinstance(source, str | PathLike):
        games = _read(Path(source), options)
        result = measure_games(str(Path(source)), games.trials, round)
        return result.model_copy(update={"reading": games.reading})
    trials: list[Any] = list(source) if isinstance(source, Iterable) else [source]
    if not all(isinstance(trial, Trial) for trial in trials):
        raise SignalryError("by_repetition needs trials, such as those that `signalry.play` gives")
    return measure_games("the list of trials", trials, round)


def _read(path: Path, options: TableOptions | None) -> human_games.Games:
    if RunFolder(path).exists:
        raise SignalryError(
            f"{path} is a run, which repeats no games; leave out --by-repetition, or name what "
            "`signalry play --out` or `signalry export` wrote"
        )
    if not (folder := StudyFolder(path)).exists:
        return human_games.open_games(path, options)
    folder.results()  # raises if the study has not finished
    config = folder.config()
    may_repeat = config.recorded or config.repetitions or LiveFolder(path).served
    return human_games.Games(Study(path).trials() if may_repeat else [], {})
