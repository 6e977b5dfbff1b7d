"""Learning from people's recorded games: as a study's partners, or as its seed trials."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

from signalry.agents.partners.fitted import FittedListener
from signalry.core import SignalryError
from signalry.core.device import CPU
from signalry.core.random import numpy_stream, stream
from signalry.experiments.studies.build import StudyParts
from signalry.experiments.studies.leaks import pair_hashes
from signalry.experiments.studies.pairs import Pairs, read_in_world, split_pairs, usable_trials
from signalry.games.player import Player, Turn
from signalry.games.repeated import play_games
from signalry.metrics.wording import words
from signalry.records.trial import Role, Trial, is_person
from signalry.worlds.dataset import digest


class RecordedPartners:
    """A system hears those people. They cannot answer it, so it speaks to a simulated listener.

    That listener is fitted to the validation pairs, whom no system learns from or is tested on.
    """

    name = None

    def __init__(self, parts: StudyParts) -> None:
        self._parts, self._config = parts, parts.config
        config, self._path = parts.config, Path(str(parts.config.recorded))
        trials = usable_trials(self._path, parts.dataset, config.games_options)
        self._split = split = split_pairs(trials, config.split_seed, self._path)
        if len(split.learning) < config.rounds:
            raise SignalryError(
                f"{self._path} has {len(split.learning)} pairs to learn from, and each round needs "
                f"its own; lower rounds to {len(split.learning)}"
            )
        pairs = list(split.learning)
        order = [pairs[n] for n in numpy_stream(config.seed, "pairs").permutation(len(pairs))]
        self._rounds = [
            {pair: split.learning[pair] for pair in order[start :: config.rounds]}
            for start in range(config.rounds)
        ]
        self._seed = self._successes(split.learning, "seed")
        self._validation = self._successes(split.validation, "validation")
        self._listener = FittedListener(_all(split.validation), parts.dataset.descriptions)
        self._tested = [t for t in trials if t.pair in split.test and is_person(t.listener)]

    def manifest_fields(self) -> dict[str, object]:
        """By these a study knows its own games again, and which pairs it may not be tested on."""
        said = [[trial.message for trial in _all(part)] for part in self._split]
        return {"recorded": digest(said)} | pair_hashes(self._split)

    def with_each_other(self) -> list[Trial]:
        people = [replace(trial, purpose="people") for trial in self._tested]
        return [replace(t, system=None, round=None) for t in self._seed + self._validation + people]

    def play(self, agent: Player, role: Role, purpose: str, round: int) -> list[Trial]:
        """Probes are the held-out pairs' first mentions, with no history."""
        games, count = self._split.test, None
        if purpose == "play":
            games = self._rounds[round - 1]
        elif purpose == "probe":
            games = {p: [t for t in own if t.repetition == 1] for p, own in games.items()}
            count = self._config.schedule.probe_trials
        name = purpose, round * (purpose == "play"), role
        turn = Turn(self._parts.game, stream(CPU, self._config.seed, *name))
        speaker, listener = (None, agent) if role == "listener" else (agent, self._listener)
        trials = play_games(
            speaker, listener, self._parts.dataset, games, turn, remember=purpose != "probe"
        )
        # A seed trial is part of its pair's history, but has been learned from already.
        seeds = set(map(_place, self._seed if role == "listener" else ()))
        return [trial for trial in trials if _place(trial) not in seeds][:count]

    def _successes(self, pairs: Pairs, purpose: str) -> list[Trial]:
        """The earliest mentions, since they have to be understood without their history."""
        setting = f"{purpose}_trials"
        wanted = getattr(self._config.schedule, setting)
        found = [t for t in _all(pairs) if t.outcome == "success" and words(str(t.message))]
        if len(found) < wanted:
            raise SignalryError(
                f"{self._path} has {len(found)} successes among the {len(pairs)} pairs that "
                f"{purpose} trials come from, and {wanted} are needed; lower schedule.{setting}"
            )
        order = numpy_stream(self._config.seed, purpose).permutation(len(found))
        earliest = sorted((found[n] for n in order), key=lambda trial: trial.repetition or 1)
        return [replace(trial, purpose=purpose, role=None) for trial in earliest[:wanted]]


def seed_trials(parts: StudyParts) -> list[Trial]:
    """Successes between people, first mentions first, on boards with no held-out item."""
    config, dataset, size = parts.config, parts.dataset, parts.game.distractors + 1
    path = Path(str(config.seed_games))
    usable = [
        replace(trial, purpose="seed", system=None, round=None)
        for trial in read_in_world(path, dataset, config.games_options, as_written=True)
        if trial.outcome == "success"
        and is_person(trial.speaker)
        and is_person(trial.listener)
        and trial.purpose != "excluded"
        and len(trial.listener_board) == size
        and words(str(trial.message))
        and dataset.held_out.isdisjoint(trial.listener_board)
    ]
    wanted = config.schedule.seed_trials
    if len(usable) < wanted:
        raise SignalryError(
            f"{path} has {len(usable)} successes between people on boards of {size} without "
            f"held-out items, and the seed needs {wanted}; lower schedule.seed_trials"
        )
    shuffled = [usable[n] for n in numpy_stream(config.seed, "seed").permutation(len(usable))]
    return sorted(shuffled, key=lambda trial: trial.repetition or 1)[:wanted]


def _all(pairs: Pairs) -> list[Trial]:
    return list(chain.from_iterable(pairs.values()))


def _place(trial: Trial) -> tuple[object, ...]:
    return trial.pair, trial.repetition, trial.target
