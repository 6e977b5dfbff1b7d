"""The figures of a round that describe its model and what that model said."""

from collections.abc import Sequence
from typing import Any

from signalry.metrics.intervals import distinct_interval, mean_interval
from signalry.metrics.labels import UndefinedError
from signalry.metrics.wording import mean_length, snd, snd_by_item, vocabulary, words


def model_figures(learned_from: int, lambdas: tuple[float, float] | None) -> dict[str, Any]:
    names = ("listening_lambda", "speaking_lambda")
    undefined = {} if lambdas else dict.fromkeys(names, "this system has no joint inference")
    weights = dict(zip(names, lambdas or (None, None), strict=True))
    return {"learned_from": learned_from, **weights, "undefined": undefined}


def language_figures(
    texts: Sequence[str], meanings: Sequence[str], earlier: set[str]
) -> dict[str, Any]:
    """`earlier` holds the system's words so far, and gains these."""
    said, used = [words(text) for text in texts], vocabulary(texts)
    figures: dict[str, Any] = {"length": None, "snd": None, "mauve": None}
    figures |= {"vocabulary": len(used), "new_words": len(used - earlier)}
    intervals, undefined = {}, {"mauve": "it is computed by `eval --mauve`"}
    if texts:
        figures["length"] = mean_length(texts)
        intervals = {
            "length": mean_interval([len(row) for row in said]),
            "vocabulary": distinct_interval(said),
            "new_words": distinct_interval([set(row) - earlier for row in said]),
        }
        try:
            intervals["snd"] = mean_interval(snd_by_item(texts, meanings))
            figures["snd"] = snd(texts, meanings)
        except UndefinedError as reason:
            undefined["snd"] = str(reason)
    else:
        undefined |= dict.fromkeys(("length", "snd"), "the system has said nothing")
    earlier |= used
    return figures | {"intervals": intervals, "undefined": undefined}
