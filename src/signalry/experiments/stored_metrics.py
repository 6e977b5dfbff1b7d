"""The figures that runs and studies have stored, and metrics of their stored messages."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from math import isclose
from pathlib import Path

import numpy as np
from pandas import DataFrame

from signalry.analysis.meanings import parse_meanings
from signalry.analysis.measures import measure_only
from signalry.core import SignalryError, flatten, warn
from signalry.experiments.analyze import open_language
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.migration.settings import is_first_release_run
from signalry.experiments.studies.study import Study
from signalry.metrics import topsim_summary
from signalry.metrics.abbreviation import Ranked, by_rank
from signalry.metrics.builtin import BUILT_IN
from signalry.metrics.labels import UndefinedError, label
from signalry.metrics.metric import Measured, Metric
from signalry.metrics.wording import words
from signalry.records.evaluation import Evaluation
from signalry.records.figures import figures, tidy

_OF_MESSAGES = ("message_length", "posdis", "bosdis")
RUN_METRICS = [BUILT_IN[name] for name in _OF_MESSAGES]
# A run also has topsim_between and topsim for each distance between its world's concepts.
RUN_MEASURES = ("accuracy.seen", "accuracy.unseen", "accuracy.all", "entropy", "ami", *_OF_MESSAGES)
_STORED = {"accuracy", "entropy", "ami", "topsim_between", "topsim", "all_topsim", "exact_accuracy"}
_ABBREVIATION = ("told_apart", "optimal_length", "length_saving", "length_rank_correlation")
# Of some runs only: those that name items, use every kind, or have frequencies.
FURTHER_MEASURES = ("exact_accuracy", "all_topsim", *_ABBREVIATION)
STUDY_MEASURES = (
    "comprehension",
    "generation",
    "fresh_comprehension",
    "held_out_comprehension",
    "held_out_generation",
    "length",
    "vocabulary",
    "new_words",
    "snd",
)
_BY_PICTURE = {"comprehension_by_picture", "generation_by_picture"}  # in games of sets


def complete_results(folder: RunFolder, test: str | None = None) -> Evaluation:
    """Stored results, with `topsim_between` from the stored messages if they lack it."""
    result = folder.read_evaluation(test)
    for name in [name for name in result.topsim if name not in result.topsim_between]:
        result.topsim_between[name] = None
        result.undefined[f"topsim_between.{name}"] = result.undefined.get(
            f"topsim.{name}", "these results were stored without it; `signalry eval` gives it"
        )
        if test or (stored := result.topsim[name]) is None:
            continue
        with suppress(SignalryError):  # the messages are gone, or only the world has this distance
            language = open_language(folder.path)
            unseen = np.flatnonzero(np.logical_not(language.seen or []))
            meant, distance = parse_meanings(language.meanings or []).for_topsim(name)
            columns = label(language.messages).take(unseen), meant.take(unseen)
            found = topsim_summary(*columns, distance=distance, resamples=0)
            # The same topsim shows that these are the rows and the distance that the test used.
            if found.between is not None and isclose(found.value, stored, abs_tol=1e-7):
                result.topsim_between[name] = found.between
                result.topsim_meanings[name] = found.meanings
                del result.undefined[f"topsim_between.{name}"]
    return result


def run_figures(folder: RunFolder, test: str | None, metrics: Sequence[Metric]) -> Measured:
    """Those of a named evaluation or, for None, of the test that ended the run."""
    result, config = complete_results(folder, test), folder.config()
    if config.traits.drawn and config.data and is_first_release_run(folder.manifest()):
        warn(
            f"{folder.path} is from a release that counted concepts as seen although its training "
            "file lacked them; `signalry eval` gives its right figures"
        )
    values = flatten(result.model_dump(include=_STORED))
    values.pop("exact_accuracy.all", None)
    if test:
        added = unavailable(metrics, "further evaluations do not store their messages")
    else:
        added = of_run(folder.path, metrics)
    found = Measured(values | added.values, result.undefined | added.undefined)
    if config.frequencies != "uniform" and not test:
        found.values.update(dict.fromkeys(_ABBREVIATION))
        try:
            ranked = ranked_lengths(folder)
            found.values["told_apart"] = ranked.told_apart
            found.values["optimal_length"] = ranked.optimal(config.channel.vocabulary).mean_length
            found.values["length_saving"] = ranked.saving
            found.values["length_rank_correlation"] = ranked.correlation
        except UndefinedError as reason:
            missing = (name for name in _ABBREVIATION if found.values[name] is None)
            found.undefined.update(dict.fromkeys(missing, str(reason)))
    return found


def results_frame(
    groups: Mapping[Hashable, Sequence[Path]], metrics: Sequence[Metric] = ()
) -> DataFrame:
    """Every number in the results of these runs, by condition, and `metrics` of their messages."""
    rows = []
    for condition, paths in groups.items():
        for seed, path in enumerate(paths):
            results = complete_results(RunFolder(path))
            record = results.model_dump()
            for teacher, row in enumerate(
                results.cross_play.accuracy if results.cross_play else ()
            ):
                record |= {f"cross_play.{teacher}.{n}": one.all for n, one in enumerate(row)}
            added = of_run(path, metrics)
            record |= added.values | {"undefined": results.undefined | added.undefined}
            rows += figures(record, condition, seed)
    return tidy(rows)


def history_frame(groups: Mapping[Hashable, Sequence[Path]]) -> DataFrame:
    """Every number in the validations of these runs. `round` is the games trained on by then."""
    return tidy(
        figure
        for condition, paths in groups.items()
        for seed, folder in enumerate(map(RunFolder, paths))
        for row in (folder.history() if folder.has_history else ())
        for figure in figures(row["validation"], condition, seed, round=row["games"])
    )


def ranked_lengths(folder: RunFolder) -> Ranked:
    """Without held-out items, which a test plays at a rate of its own."""
    corpus = folder.corpus()
    return by_rank(compress(corpus.messages, corpus.seen), compress(corpus.concepts, corpus.seen))


def study_figures(
    folder: StudyFolder, metrics: Sequence[Metric]
) -> dict[tuple[str, int], Measured]:
    """Those of each system and round. The last also has the final model's, on recorded people."""
    found = {}
    results = folder.results()
    for system, row in results.rows:
        values = {name: getattr(row, name) for name in STUDY_MEASURES}
        values |= row.model_dump(include=_BY_PICTURE, exclude_none=True)
        own = results.systems[system]
        if row is own.rounds[-1] and (games := own.human_games) and games.with_history:
            values["first_mention_comprehension"] = games.first_mention
            values["with_history_comprehension"] = games.with_history.all
        added = of_round(folder.path, system, row.round, metrics)
        found[system, row.round] = Measured(values | added.values, row.undefined | added.undefined)
    return found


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
