"""Keeps what a study has learned from out of the recorded games that it is tested on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.people.folder import LiveFolder
from signalry.experiments.studies.pairs import PairSplit, by_pair, fingerprint
from signalry.metrics.wording import words
from signalry.records.trial import Trial, message_text
from signalry.store import TrialStore
from signalry.worlds.dataset import digest


def pair_hashes(split: PairSplit) -> dict[str, object]:
    """What a study of recorded people stores, to know its pairs again in any file."""
    used = chain(split.learning.values(), split.validation.values())
    return {
        "used_pairs": [" ".join(sorted(_descriptions(own))) for own in used],
        "tested_pairs": {pair: fingerprint(own) for pair, own in split.test.items()},
    }


def testable(trials: Sequence[Trial], study: StudyFolder, source: Path) -> list[Trial]:
    """Leaves out the pairs that it learned from, and refuses its seed games or its live ones."""
    keys = set(map(_key, trials))
    if (live := LiveFolder(study.path)).served:
        with live.open() as people:
            if any(_key(t) in keys for t in people.trials() if t.message and t.role != "speaker"):
                raise SignalryError(
                    f"{source} holds the study's own trials; test it on other games"
                )
    if not study.config().recorded:
        with TrialStore(study.database) as store:
            if not keys.isdisjoint(map(_key, store.trials(purpose="seed"))):
                raise SignalryError(
                    f"the study's seed trials are from {source}; test it on other games"
                )
        return list(trials)
    if not (pairs := _unused_pairs(trials, study)) and trials:
        raise SignalryError(f"{study.path} learned from every pair in {source}; use other games")
    return [trial for trial in trials if trial.pair in pairs]


def _unused_pairs(trials: Sequence[Trial], study: StudyFolder) -> set[str]:
    """A pair is one that was used if that one said most of what it says. Ids may have changed."""
    manifest, said_by = study.manifest(), defaultdict(list)
    for number, hashes in enumerate(manifest["used_pairs"]):
        for one in hashes.split():
            said_by[one].append(number)
    unused = set()
    for pair, own in by_pair(trials).items():
        said = _descriptions(own)
        shared = Counter(number for one in said for number in said_by[one])
        # Two pairs may truly say the same, and then only the id tells them apart.
        tested = manifest["tested_pairs"].get(pair) == fingerprint(own)
        if tested or 2 * max(shared.values(), default=0) <= len(said):
            unused.add(pair)
    return unused


def _descriptions(trials: Sequence[Trial]) -> set[str]:
    return {digest([t.target, words(message_text(t.message))])[:10] for t in trials}


def _key(trial: Trial) -> tuple[frozenset[str], str, str]:
    return frozenset(trial.listener_board), trial.target, str(trial.message)
