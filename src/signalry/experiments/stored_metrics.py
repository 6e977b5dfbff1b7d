"""Computes metrics from the messages that runs and studies have stored, without their models."""

from collections.abc import Sequence
from pathlib import Path

from signalry.analysis.measures import measure_only
from signalry.core import SignalryError
from signalry.experiments.analyze import open_language
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.study import Study
from signalry.metrics.metric import Measured, Metric
from signalry.metrics.wording import words


def of_run(path: Path, metrics: Sequence[Metric]) -> Measured:
    """On the corpus of the test that ended the run, as `analyze` reads it."""
    if not metrics:
        return Measured({}, {})
    try:
        language = open_language(path)
    except SignalryError as error:  # a report is passed on, so it should not hold local paths
        return unavailable(metrics, str(error).replace(str(path), path.name))
    return measure_only(language.messages, language.meanings, metrics)


def of_round(path: Path, system: str, round: int, metrics: Sequence[Metric]) -> Measured:
    """On what a system of a study said about the probe boards, split into words."""
    if not metrics:
        return Measured({}, {})
    from signalry.experiments.build import create_game, open_dataset

    try:
        probes = Study(path).trials(system=system, round=round, role="speaker", purpose="probe")
        config = StudyFolder(path).config()
        kind = open_dataset(config, create_game(config)).kind
    except SignalryError as error:
        return unavailable(metrics, str(error).replace(str(path), path.name))
    about = (t.concept or kind(t.speaker_board[t.speaker_targets[0]]) for t in probes)
    meanings = [tuple(text.split()) for text in about]
    return measure_only([tuple(words(str(t.message))) for t in probes], meanings, metrics)


def unavailable(metrics: Sequence[Metric], reason: str) -> Measured:
    names = [metric.name for metric in metrics]
    return Measured(dict.fromkeys(names), dict.fromkeys(names, reason))
