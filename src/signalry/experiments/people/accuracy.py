"""Accuracy with people, by system, round and role."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import fsum
from typing import Any, NamedTuple

from signalry.metrics.intervals import clustered_interval
from signalry.records.live import Tally
from signalry.records.trial import Role

# A time-out is a failure to communicate. A player who has gone, or a broken model, is not.
_COUNTED = ("success", "failure", "timeout")


class Cell(NamedTuple):
    system: str | None  # None for two people
    round: int
    role: Role | None


class Accuracy(NamedTuple):
    value: float | None
    interval: tuple[float, float] | None
    trials: int
    players: int  # or pairs
    outcomes: dict[str, int]


def by_cell(tallies: Iterable[Tally]) -> dict[Cell, list[Tally]]:
    cells = defaultdict(list)
    for tally in tallies:
        cells[Cell(tally.system, tally.round, tally.role)].append(tally)
    return dict(cells)


def accuracy(tallies: Sequence[Tally]) -> Accuracy:
    outcomes: Counter[str] = Counter()
    played: Counter[frozenset[str | None]] = Counter()
    won: dict[frozenset[str | None], float] = defaultdict(float)
    for tally in tallies:
        outcomes[tally.outcome] += tally.trials
        if tally.outcome in _COUNTED:
            who = frozenset((tally.speaker, tally.listener))
            played[who] += tally.trials
            won[who] += tally.credit
    players = tuple(sorted((won[who], played[who]) for who in played))
    return Accuracy(
        fsum(won.values()) / played.total() if played else None,
        _interval(players) if len(players) > 1 else None,
        played.total(),
        len(players),
        dict(sorted(outcomes.items())),
    )


def rates(named: Mapping[str, Sequence[Tally]]) -> dict[str, Any]:
    """The fields of a `Rates` model."""
    found = {name: accuracy(tallies) for name, tallies in named.items()}
    return {name: one.value for name, one in found.items()} | {
        "intervals": {name: one.interval for name, one in found.items() if one.interval},
        "trials": {name: one.trials for name, one in found.items()},
        "players": {name: one.players for name, one in found.items()},
        "outcomes": {name: one.outcomes for name, one in found.items()},
        "undefined": {
            name: "there is no such trial" for name, one in found.items() if not one.trials
        },
    }


# The researcher's page asks again and again, and past rounds do not change.
_interval = lru_cache(1024)(clustered_interval)
