"""The figures that the first release did not store with a run's results."""

from contextlib import suppress
from math import isclose

from signalry.core import SignalryError
from signalry.experiments.folders import RunFolder
from signalry.records.corpus import Corpus
from signalry.records.evaluation import Evaluation

_LATER_METRICS = ("message_length", "posdis", "bosdis")
_NOT_STORED = "these results were stored without it; `signalry eval --device cpu` gives it"


def complete_results(folder: RunFolder, test: str | None = None) -> Evaluation:
    """A named evaluation or, for None, the test that ended the run.

    What it lacks is computed from the run's messages, or else is undefined.
    """
    result = folder.read_evaluation(test) if test else folder.results()
    metrics = [name for name in _LATER_METRICS if name not in result.model_fields_set]
    distances = [name for name in result.topsim if name not in result.topsim_between]
    for name in metrics:
        result.undefined[name] = result.undefined.get("entropy", _NOT_STORED)
    for name in distances:
        result.topsim_between[name] = None
        why = result.undefined.get(f"topsim.{name}", _NOT_STORED)
        result.undefined[f"topsim_between.{name}"] = why
    if (metrics or distances) and result.messages and not test:
        with suppress(SignalryError):  # the messages are gone
            _measure(result, folder.corpus(), metrics, distances)
    return result


def _measure(result: Evaluation, corpus: Corpus, metrics: list[str], distances: list[str]) -> None:
    # These are slow to import, and later results need none of them.
    import numpy as np

    from signalry.analysis.meanings import corpus_meanings, parse_meanings
    from signalry.metrics.builtin import BUILT_IN
    from signalry.metrics.labels import label
    from signalry.metrics.metric import compute
    from signalry.metrics.topography import Topsim

    said, meanings = label(corpus.messages), parse_meanings(corpus_meanings(corpus))
    measured = compute((BUILT_IN[name] for name in metrics), said, meanings.attributes)
    for name, value in measured.values.items():
        setattr(result, name, value)
        del result.undefined[name]
    result.undefined |= measured.undefined

    unseen = np.flatnonzero(np.logical_not(corpus.seen))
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
