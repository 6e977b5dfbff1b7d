"""Analyses a language, from a run or from any file. Nothing here needs torch."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from signalry.core import Location, SignalryError, showing_progress
from signalry.experiments.folders import RunFolder
from signalry.formats.language import Language, group_name, read_language
from signalry.records.analysis import Analysis, Conventions, Reading

Between = Callable[[Any, Any], float]
Distances = str | Between | Sequence[str] | Mapping[str, str | Between]


def analyze(
    source: Location,
    *,
    message: str | None = None,
    meaning: str | Sequence[str] | None = None,
    group: str | None = None,
    symbols: str | None = None,
    eos: int | str | None = None,
    keep_tail: bool = False,
    distance: Distances | None = None,
    unit: str = "nats",
    weighting: str = "meaning",
    normalizer: str = "arithmetic",
    edit_scale: str = "mean",
    method: str = "spearman",
    max_rows: int | None = None,
    resamples: int = 999,
    seed: int = 0,
    progress: bool = False,
) -> Analysis:
    """Every figure of `signalry.metrics`, for a run's folder or a file of messages.

    Parameters
    ----------
    source : a run, or CSV, TSV, JSON Lines, Parquet, an EGG dump or plain text
    message, meaning : the columns, if they do not have the usual names. Several columns of
        meanings are a list, or one string with commas
    group : a column; each of its values gets figures of its own
    symbols : "numbers", "words" or "letters"; found from the messages if unset
    eos : the end mark, if the format does not settle it
    keep_tail : count the end mark and what follows it, as EGG and emlangkit do
    distance : the distances between meanings for topsim: names, a function of two meanings
        (reported as "own"), or a dict of these. By default, those that suit the meanings

    The others are the options of `signalry.metrics`.
    """
    from signalry.analysis import measures

    conventions = Conventions(
        unit=unit,
        weighting=weighting,
        normalizer=normalizer,
        edit_scale=edit_scale,
        method=method,
        max_rows=max_rows,
        resamples=resamples,
        seed=seed,
    )
    if callable(distance):
        distance = {"own": distance}
    elif distance is not None and not isinstance(distance, Mapping):
        distance = {name.lower(): name.lower() for name in _names(distance)}
    measures.check(conventions, distance or {})
    language = open_language(
        source,
        message=message,
        meaning=meaning,
        group=group,
        symbols=symbols,
        eos=eos,
        keep_tail=keep_tail,
    )
    with showing_progress(progress):
        return measures.measure(language, str(source), conventions, distance)


def open_language(
    source: Location,
    *,
    meaning: str | Sequence[str] | None = None,
    group: str | None = None,
    **options: Any,
) -> Language:
    """The rows that `analyze` measures. The options are those of `read_language`."""
    path = Path(source)
    if not path.is_dir():
        columns = None if meaning is None else _names(meaning)
        return read_language(path, meaning=columns, group=group, **options)
    its_own = {"message": "message", "meaning": "concept", "keep_tail": False}
    for name, value in (options | {"meaning": meaning}).items():
        if value not in (None, its_own.get(name)):
            raise SignalryError(
                f"{path} is a run, whose messages and meanings are known; leave out "
                f"--{name.replace('_', '-')}"
            )
    return _of_run(RunFolder(path), group)


def _of_run(folder: RunFolder, group: str | None) -> Language:
    if not folder.started:
        raise SignalryError(f"{folder.path} is a folder but not a run; name a run, or a file")
    if group not in (None, "seen"):
        raise SignalryError(f"group = {group!r:.60}: a run can be grouped by 'seen' only")
    folder.results()  # says so if the run has not finished
    corpus = folder.corpus()
    if not len(corpus):
        raise SignalryError(f"the run at {folder.path} has no messages: its channel sends none")
    from signalry.analysis.meanings import from_features

    meanings: dict[str, Any] = {concept: (concept,) for concept in set(corpus.concepts)}
    if corpus.features:
        meanings = from_features(
            {concept: corpus.features.get(concept, []) for concept in meanings}
        )
    return Language(
        list(corpus.messages),
        list(map(meanings.__getitem__, corpus.concepts)),
        Reading(
            format="run", message="message", meaning=["concept"], group=group, symbols="numbers"
        ),
        groups=list(map(group_name, corpus.seen)) if group else None,
        seen=corpus.seen,
    )


def _names(given: str | Sequence[str]) -> list[str]:
    names = given.split(",") if isinstance(given, str) else given
    return [name.strip() for name in names if name.strip()]
