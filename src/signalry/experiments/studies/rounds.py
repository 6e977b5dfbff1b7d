"""Carries a study through its rounds. Whatever is already stored is not done again."""

from dataclasses import replace

import torch

from signalry.agents.emergent.settings import SYSTEMS
from signalry.agents.language.roles import Player
from signalry.analysis.referee import play
from signalry.core import SignalryError, progress_bar
from signalry.core.device import using_threads
from signalry.core.random import numpy_stream, stream
from signalry.experiments.folder import StudyFolder
from signalry.experiments.studies.build import Cast, cast_for
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.studies.real_games import seed_trials
from signalry.experiments.studies.summary import summarise
from signalry.experiments.studies.versions import (
    fit_version,
    load_agent,
    save_version,
    version_name,
)
from signalry.games.setups import Setup
from signalry.records.trial import ROLES, Trial
from signalry.store import TrialStore

_PARTNER_GAMES_PER_SUCCESS = 6  # twice what tangram partners need


class Rounds:
    def __init__(self, folder: StudyFolder, config: StudyConfig, cast: Cast | None = None) -> None:
        """Loads the world, the models and any real games, so that bad input fails first."""
        self._folder, self._config = folder, config
        self._cast = cast or cast_for(config)
        if config.seed_from == "simulated":
            self._partner, self._reserved = self._cast.partners()
        self._real_seed = seed_trials(config, self._cast.catalogue) if config.seed_games else []

    def start(self) -> None:
        self._folder.start(self._config, self._cast.machine.facts(self._config.threads))

    def complete(self) -> None:
        folder, config = self._folder, self._config
        turns = [(r, s) for r in range(1, config.rounds + 1) for s in config.deployed(r)]
        with (
            using_threads(config.threads or folder.threads()),
            # A database that is lost after a model was made must not pass for a new one.
            TrialStore(folder.database, create=not folder.model("seed").exists()) as store,
            progress_bar("learn", len(turns)) as bar,
        ):
            if config.seed_from == "simulated":
                if not store.has("partners"):
                    store.add("partners", self._partners_play())
                self._train(store, config.systems[0], 0)
            for done, (round, system) in enumerate(turns, 1):
                batch = f"{system}, round {round}"
                if not store.has(batch):
                    store.add(
                        batch, self._twin(store, system, round) or self._deploy(system, round)
                    )
                if system in SYSTEMS:
                    self._train(store, system, round)
                bar.reach(done)
                bar.note(batch)
            folder.write_results(summarise(folder, config, store, self._cast.catalogue))

    def _deal(self, count: int, *name: int | str, held_out: bool = False) -> list[Setup]:
        rng = numpy_stream(self._config.seed, "boards", *name)
        return self._cast.deal(count, rng, held_out=held_out)

    def _rng(self, *name: int | str) -> torch.Generator:
        return stream(torch.device("cpu"), self._config.seed, *name)

    def _partners_play(self) -> list[Trial]:
        """The partners with each other. Their first successes are the seed and validation."""
        schedule, partner = self._config.schedule, self._partner
        wanted = ["validation"] * schedule.validation_trials
        wanted += ["seed"] * (schedule.seed_trials - len(self._real_seed))
        setups = self._deal(_PARTNER_GAMES_PER_SUCCESS * len(wanted) + 100, "partners")
        trials = [
            replace(
                trial, purpose=wanted.pop() if wanted and trial.outcome == "success" else "spare"
            )
            for trial in play(partner, partner, setups, self._rng("partners"))
        ]
        if wanted:
            raise SignalryError("data: the simulated partners seldom understand each other")
        return trials + self._real_seed

    def _twin(self, store: TrialStore, system: str, round: int) -> list[Trial]:
        """Until they have trials to share, systems that differ only in sharing play alike."""
        if round == 1:
            for other, coupling in SYSTEMS.items():
                if coupling.joint == SYSTEMS[system].joint and (
                    trials := store.trials(system=other, round=1)
                ):
                    return [replace(trial, system=system) for trial in trials]
        return []

    def _deploy(self, system: str, round: int) -> list[Trial]:
        """No stream is named after the system, so all meet the same boards and descriptions."""
        cast, schedule = self._cast, self._config.schedule
        version = version_name(system, round - 1)
        agent = load_agent(self._folder.model(version), cast.family, self._config, system)
        player = Player(version, agent, agent)
        probes = self._deal(schedule.probe_trials, "probe")
        held_out = self._deal(schedule.held_out_trials, "held out", held_out=True)
        trials = []
        for role in ROLES:
            for purpose, turn, partner, setups in (
                ("play", round, self._partner, self._deal(schedule.trials(round), round, role)),
                ("held out", 0, self._partner, held_out),
                ("probe", 0, self._reserved, probes),
            ):
                seats = (partner, player) if role == "listener" else (player, self._partner)
                trials += [
                    replace(trial, system=system, round=round, role=role, purpose=purpose)
                    for trial in play(*seats, setups, self._rng(purpose, turn, role))
                ]
        return trials

    def _train(self, store: TrialStore, system: str, rounds: int) -> None:
        """From the start, on the seed and on this system's own first `rounds` rounds."""
        config, path = self._config, self._folder.model(version_name(system, rounds))
        if path.exists():
            return
        trials, validation = store.trials(purpose="seed"), store.trials(purpose="validation")
        for round in range(1, rounds + 1):
            trials += store.trials(system=system, round=round, purpose="play")
        family = self._cast.family
        save_version(
            path, *fit_version(family, config, system, trials, validation, first=not rounds)
        )
