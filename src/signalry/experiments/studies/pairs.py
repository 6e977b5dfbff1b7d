"""People's recorded games, pair by pair, and split so that nobody is on two sides."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from signalry.core import SignalryError
from signalry.core.shuffling import hashed_order
from signalry.formats.human_games import read_games
from signalry.formats.tables import TableOptions
from signalry.records.accuracy import ANSWERED
from signalry.records.trial import PERSON, Trial, is_person
from signalry.worlds.dataset import Dataset, digest

Pairs = dict[str, list[Trial]]  # each pair's trials, in the order played
_TEST, _VALIDATION = 0.2, 0.15  # shares of the pairs
_OPENING = 12  # trials


class PairSplit(NamedTuple):
    learning: Pairs
    validation: Pairs
    test: Pairs


def read_in_world(
    path: Path, dataset: Dataset, options: TableOptions | None = None, *, as_written: bool = False
) -> list[Trial]:
    """Every trial, with items under the dataset's names. One of no known pair has no history."""
    trials = []
    for number, trial in enumerate(read_games(path, options, as_written=as_written), 1):
        try:
            speaker_board = list(map(dataset.resolve, trial.speaker_board))
            listener_board = list(map(dataset.resolve, trial.listener_board))
        except SignalryError as error:
            raise SignalryError(
                f"{path}, trial {number}: {error}. Are these games about another world?"
            ) from None
        pair = trial.pair or f"trial {trial.id or number}"
        trials.append(
            replace(trial, speaker_board=speaker_board, listener_board=listener_board, pair=pair)
        )
    return trials if as_written else _numbered(trials)


def _numbered(trials: Sequence[Trial]) -> list[Trial]:
    """Where the file gives no repetition, it is the count of the pair's mentions of the target."""
    mentions: dict[tuple[str | None, str], set[object]] = defaultdict(set)
    numbered = []
    for number, trial in enumerate(trials):
        (own := mentions[trial.pair, trial.target]).add(trial.id or number)
        numbered.append(replace(trial, repetition=trial.repetition or len(own)))
    return numbered


def is_usable(trial: Trial) -> bool:
    """Whether a person spoke, and a listener answered."""
    return trial.outcome in ANSWERED and is_person(trial.speaker) and trial.purpose != "excluded"


def by_pair(trials: Iterable[Trial]) -> Pairs:
    """A description that several matchers heard is kept once, with the first one's pick."""
    pairs: dict[str, dict[object, Trial]] = defaultdict(dict)
    for number, trial in enumerate(trials):
        pairs[str(trial.pair)].setdefault(trial.id or number, trial)
    return {pair: list(own.values()) for pair, own in pairs.items()}


def usable_trials(path: Path, dataset: Dataset, options: TableOptions | None = None) -> list[Trial]:
    if not (trials := list(filter(is_usable, read_in_world(path, dataset, options)))):
        raise SignalryError(
            f"{path} has no answered trial in which a person described one target; simulated, "
            "excluded and models' descriptions do not count"
        )
    return trials


def fingerprint(trials: Sequence[Trial]) -> str:
    """Depends on how a pair began, and not on the file's ids."""
    return digest([[t.message, t.target] for t in trials[:_OPENING]])


def split_pairs(trials: Sequence[Trial], split_seed: int, source: Path) -> PairSplit:
    """Pairs that share a person stay together."""
    pairs = by_pair(trials)
    links = {(t.pair, person) for t in trials for person in _people(t) if t.pair}
    groups = {
        min(fingerprint(pairs[pair]) + pair for pair in group): group
        for group in _connected(list(pairs), links)
    }
    if len(groups) < len(PairSplit._fields):
        raise SignalryError(
            f"{source} has {len(groups)} sets of people who never met each other, and a study "
            "needs 3: to learn from, to validate on and to test on"
        )
    order = [groups[key] for key in hashed_order(groups, split_seed)]
    tested, validated = (max(1, round(share * len(order))) for share in (_TEST, _VALIDATION))
    parts = order[tested + validated :], order[tested : tested + validated], order[:tested]
    return PairSplit(*({pair: pairs[pair] for group in part for pair in group} for part in parts))


def _people(trial: Trial) -> set[str]:
    """Those that the file tells apart."""
    return set(filter(is_person, (trial.speaker, trial.listener))) - {PERSON}


def _connected(pairs: list[str], links: set[tuple[str, str]]) -> Iterable[list[str]]:
    """The groups of pairs that people join. Each link is a pair and a person in it."""
    numbers = {pair: number for number, pair in enumerate(pairs)}
    first: dict[str, int] = {}
    edges = [(numbers[pair], first.setdefault(person, numbers[pair])) for pair, person in links]
    ends = np.array(edges, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(edges)), ends), shape=(len(pairs), len(pairs)))
    groups = defaultdict(list)
    for pair, label in zip(pairs, connected_components(graph, directed=False)[1], strict=True):
        groups[label].append(pair)
    return groups.values()
