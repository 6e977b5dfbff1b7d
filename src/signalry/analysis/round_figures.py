"""The figures of a round: its accuracies, its model, and what that model said."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np

from signalry.metrics.intervals import (
    FEWEST_GROUPS,
    Interval,
    distinct_interval,
    grouped,
    jackknife_interval,
    mean_interval,
    share_interval,
)
from signalry.metrics.labels import UndefinedError, label, noting
from signalry.metrics.wording import snd, snd_by_item, words
from signalry.records.study_results import ONE_PICK
from signalry.records.trial import ANSWERED, Accuracy, Share, Trial, message_text

_MOST_GROUPS = 20  # into which pairs are put for SND, which is computed again without each


def interval_of(share: Share | None) -> Interval | None:
    return share_interval(share.groups) if share and len(share.groups) >= FEWEST_GROUPS else None


def accuracy_figures(name: str, found: Accuracy, *, by_picture: bool = False) -> dict[str, Any]:
    """The fields of a `Rates` model for one accuracy, and on request its figure by picture."""
    shares: dict[str, Share | None] = {name: found.success}
    if by_picture:
        shares[f"{name}_by_picture"] = found.by_picture
    trials = found.success.trials
    fields: dict[str, Any] = {"intervals": {}, "undefined": {}, "trials": {name: trials}}
    for key, share in shares.items():
        fields[key] = share.value if share else None
        if fields[key] is None:
            fields["undefined"][key] = _why_undefined(found)
        elif interval := interval_of(share):
            fields["intervals"][key] = interval
    if trials < sum(found.outcomes.values()):
        fields["outcomes"] = {name: found.outcomes}
    return fields


def _why_undefined(found: Accuracy) -> str:
    if found.outcomes.keys() & ANSWERED:
        return ONE_PICK
    if found.outcomes.keys() == {"error"}:
        return "every trial was an error"
    return "no trial was answered" if found.outcomes else "there is no such trial"


def model_figures(learned_from: int, lambdas: tuple[float, float] | None) -> dict[str, Any]:
    names = ("listening_lambda", "speaking_lambda")
    undefined = {} if lambdas else dict.fromkeys(names, "this system has no joint inference")
    weights = dict(zip(names, lambdas or (None, None), strict=True))
    return {"learned_from": learned_from, **weights, "undefined": undefined}


def language_figures(
    trials: Sequence[Trial], meanings: Sequence[str], earlier: set[str]
) -> dict[str, Any]:
    """`earlier` holds the system's words so far, and gains these."""
    texts = [message_text(trial.message) for trial in trials]
    # Intervals are over pairs, if any, since what is said to one partner is not independent.
    said = [(trial.pair or n, words(texts[n])) for n, trial in enumerate(trials)]
    by_pair = defaultdict(set)
    for pair, own in said:
        by_pair[pair].update(own)
    used = {word for own in by_pair.values() for word in own}
    figures: dict[str, Any] = {"length": None, "snd": None, "mauve": None}
    figures |= {"vocabulary": len(used), "new_words": len(used - earlier)}
    intervals, undefined = {}, {"mauve": "it is computed by `eval --mauve`"}
    if texts:
        figures["length"] = fmean(len(own) for _, own in said)
        with suppress(UndefinedError):
            intervals["length"] = mean_interval(grouped((pair, len(own)) for pair, own in said))
            intervals["vocabulary"] = distinct_interval(list(by_pair.values()))
            intervals["new_words"] = distinct_interval([own - earlier for own in by_pair.values()])
        with noting(undefined, "snd"):
            figures["snd"] = snd(texts, meanings)
        with suppress(UndefinedError):
            intervals["snd"] = _snd_interval(texts, meanings, [t.pair for t in trials])
    else:
        undefined |= dict.fromkeys(("length", "snd"), "the system has said nothing")
    earlier |= used
    return figures | {"intervals": intervals, "undefined": undefined}


def _snd_interval(
    texts: Sequence[str], meanings: Sequence[str], pairs: Sequence[str | None]
) -> Interval:
    """Over items, unless there are pairs, whose habits move every item's figure at once."""
    if not any(pairs):
        return share_interval([(one, 1) for one in snd_by_item(texts, meanings)])
    groups = label(pair or number for number, pair in enumerate(pairs))[0] % _MOST_GROUPS
    kept = (groups != group for group in np.unique(groups))
    without = [snd(list(compress(texts, rows)), list(compress(meanings, rows))) for rows in kept]
    return jackknife_interval(snd(texts, meanings), np.array(without), is_share=True)
