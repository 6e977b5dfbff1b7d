"""The figures that the first release did not store with a run's results."""

from contextlib import suppress
from math import isclose

import numpy as np

from signalry.analysis.meanings import Meanings, corpus_meanings, parse_meanings
from signalry.analysis.measures import OF_MESSAGES
from signalry.core import SignalryError
from signalry.experiments.folders import RunFolder
from signalry.metrics.labels import Coded, label
from signalry.metrics.metric import Measured, compute
from signalry.metrics.topography import Topsim
from signalry.records.evaluation import Evaluation

_NOT_STORED = "these results were stored without it; `signalry eval --seed 0` gives it"


def complete_results(folder: RunFolder, test: str | None = None) -> Evaluation:
    """A named evaluation or, for None, the test that ended the run.

    What it lacks is computed from the run's messages, or else is undefined.
    """
    result = folder.read_evaluation(test) if test else folder.results()
    metrics = [metric for metric in OF_MESSAGES if metric.name not in result.model_fields_set]
    distances = [name for name in result.topsim if name not in result.topsim_between]
    for name in distances:
        result.topsim_between[name] = None
        why = result.undefined.get(f"topsim.{name}", _NOT_STORED)
        result.undefined[f"topsim_between.{name}"] = why
    found = Measured.unavailable(metrics, result.undefined.get("entropy", _NOT_STORED))
    if (metrics or distances) and not test and result.messages:
        with suppress(SignalryError):  # the messages are gone
            corpus = folder.corpus()
            said, meanings = label(corpus.messages), parse_meanings(corpus_meanings(corpus))
            found = compute(metrics, said, meanings.attributes)
            _add_between(result, distances, said, meanings, corpus.seen)
    return result.model_copy(update=found.plus(Measured({}, result.undefined)).record)


def _add_between(
    result: Evaluation, distances: list[str], said: Coded, meanings: Meanings, seen: list[bool]
) -> None:
    unseen = np.flatnonzero(np.logical_not(seen))
    topsim = Topsim(said.take(unseen))
    for name in distances:
        if (stored := result.topsim[name]) is None:
            continue
        with suppress(SignalryError):  # only the world has this distance
            meant, distance = meanings.for_topsim(name)
            found = topsim(meant.take(unseen), distance)
            # The same topsim shows that these are the rows and the distance that the test used.
            if found.between is not None and isclose(found.value, stored, abs_tol=1e-7):
                result.topsim_between[name] = found.between
                result.topsim_meanings[name] = found.meanings
                del result.undefined[f"topsim_between.{name}"]
