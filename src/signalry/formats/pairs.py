"""Which of Signalry's own trials make up one game, as exports and their readers count them."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from signalry.records.trial import PERSON, Trial

NO_SYSTEM = "partners"  # the condition of a trial that has neither one nor a system
_LIVE_PLAYER = re.compile(rf"{PERSON}-[0-9a-f]{{12}}")  # recorded people have small numbers


def with_pairs(trials: Iterable[Trial]) -> Iterator[Trial]:
    """Gives each trial with one target the pair, repetition and condition that it lacks.

    No two games get the same pair.
    """
    names: dict[Hashable, str] = {}
    taken: set[str] = set()
    mentions: Counter[tuple[str, str]] = Counter()
    for trial in trials:
        if (game := _game(trial)) not in names:
            name = trial.pair or f"game-{len(names) + 1}"
            while name in taken:
                name += f"/{len(names) + 1}"
            taken.add(names.setdefault(game, name))
        mention = names[game], trial.target
        mentions[mention] += 1
        yield replace(
            trial,
            pair=names[game],
            repetition=trial.repetition or mentions[mention],
            condition=trial.condition or trial.system or NO_SYSTEM,
        )


def _game(t: Trial) -> Hashable:
    if t.pair is None:  # all that two players played together in one round
        apart = t.purpose if t.simulated else None
        return frozenset((t.speaker, t.listener)), t.system, t.round, apart
    if _LIVE_PLAYER.fullmatch(t.speaker) or _LIVE_PLAYER.fullmatch(t.listener):
        return t.pair, t.system  # the game goes on when a round closes
    # A study uses its pairs' names again in each batch of trials.
    return t.pair, t.system, t.round, t.role, t.purpose if t.system else None
