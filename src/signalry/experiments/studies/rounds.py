"""Runs a study's rounds. Whatever is already stored is not done again."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from signalry.agents.emergent.settings import SYSTEMS
from signalry.agents.partners.build import simulated_partners
from signalry.core import SignalryError, progress_bar
from signalry.core.device import CPU, using_threads
from signalry.core.random import numpy_stream, stream
from signalry.experiments.build import warn_of_unused_backbone
from signalry.experiments.folders import StudyFolder
from signalry.experiments.players import open_player
from signalry.experiments.studies.build import StudyParts
from signalry.experiments.studies.real_games import seed_trials
from signalry.experiments.studies.summary import successes, summarise
from signalry.experiments.studies.versions import (
    fit_version,
    load_agent,
    save_version,
    version_name,
)
from signalry.games.boards import Deal
from signalry.games.play import play
from signalry.games.player import Player, Turn
from signalry.learning.callbacks import State, own_callbacks
from signalry.records.trial import ROLES, SIMULATED_PLAYER, Trial
from signalry.store import TrialStore

_PARTNER_GAMES_PER_SUCCESS = 6  # twice what tangram partners need


class Rounds:
    def __init__(self, folder: StudyFolder, parts: StudyParts) -> None:
        """Loads the partner and any real games, so that bad input fails first."""
        self._folder, self._parts, self._config = folder, parts, parts.config
        config, game, dataset = parts.config, parts.game, parts.dataset
        self._dealers = [game.dealer(dataset, held_out=side) for side in (False, True)]
        self._deal = lru_cache(4)(self._new_deal)  # the systems share a round's four sets of boards
        self._callbacks = own_callbacks(config.callbacks)
        if config.seed_from == "simulated" and config.partner == "simulated":
            self._partner, self._reserved = simulated_partners(dataset, game)
        elif config.seed_from == "simulated":
            self._partner = self._reserved = open_player(
                "partner", config.partner, config, dataset, game
            )
            self._play(self._partner, self._partner, self._deal(1))
        self._real_seed = seed_trials(parts) if config.seed_games else []
        self._partner_trials: list[Trial] = []
        warn_of_unused_backbone(config, dataset)

    def begin(self) -> dict[str, Any]:
        if self._config.seed_from == "simulated":
            # Played now, so that a partner who fails leaves no folder behind.
            with using_threads(self._config.threads):
                self._partner_trials = self._partners_play()
        machine = self._parts.machine.manifest_fields(self._config.threads)
        return machine | {"items": self._parts.dataset.content_hash()}

    def complete(self) -> None:
        folder, config = self._folder, self._config
        turns = [(r, s) for r in range(1, config.rounds + 1) for s in config.deployed(r)]
        state, logged = State(0, config.rounds, []), []
        with (
            using_threads(config.threads or folder.threads()),
            # A database that is lost after a model was made must not be silently recreated.
            TrialStore(folder.database, create=not folder.model("seed").exists()) as store,
            progress_bar("learn", len(turns)) as bar,
        ):
            if config.seed_from == "simulated":
                if not store.has("partners"):
                    store.add("partners", self._partner_trials or self._partners_play())
                self._train(store, config.systems[0], 0)
            for done, (round, system) in enumerate(turns, 1):
                batch = f"{system}, round {round}"
                if not store.has(batch):
                    trials = self._same_trials(store, system, round) or self._deploy(system, round)
                    store.add(batch, trials)
                if system in SYSTEMS:
                    self._train(store, system, round)
                bar.reach(done)
                bar.note(batch)
                state.done = round
                if self._callbacks and system == config.deployed(round)[-1]:
                    logged.append(self._call_back(state, store))
                    if state.stopped:
                        break
            results = summarise(folder, self._parts, store, state.done)
            results.logged = logged
            if config.seed_from == "simulated" and config.partner != "simulated":
                results.partner_name = self._partner.title
            folder.write_results(results)

    def _call_back(self, state: State, store: TrialStore) -> dict[str, float]:
        """Returns what was logged. A resumed study calls back for its earlier rounds again."""
        systems = summarise(self._folder, self._parts, store, state.done).systems
        state.figures, state.logged = {"round": state.done}, {}
        for name, system in systems.items():
            row = system.rounds[-1].model_dump().items()
            state.figures |= {f"{name}.{k}": v for k, v in row if isinstance(v, int | float)}
        state.history.append(state.figures)
        for callback in self._callbacks:
            callback(state)
        return state.logged

    def _new_deal(self, count: int, *name: int | str, held_out: bool = False) -> Deal:
        rng, deal = numpy_stream(self._config.seed, "boards", *name), self._dealers[held_out]
        return Deal.of(self._parts.dataset, [deal(rng) for _ in range(count)])

    def _play(self, speaker: Player, listener: Player, deal: Deal, *name: int | str) -> list[Trial]:
        turn = Turn(self._parts.game, stream(CPU, self._config.seed, *name))
        played = play(speaker, listener, deal, turn)
        if self._config.partner != "simulated":
            # Whoever stands in for people is recorded as simulated.
            label = f"{SIMULATED_PLAYER}, {self._partner.title}"
            roles = {"speaker": speaker, "listener": listener}.items()
            labels: dict[str, Any] = {role: label for role, one in roles if one is self._partner}
            played = replace(played, **labels)
        return played.trials()

    def _partners_play(self) -> list[Trial]:
        """The partners play each other. Their first successes are the seed and validation."""
        schedule, partner = self._config.schedule, self._partner
        wanted = ["validation"] * schedule.validation_trials
        wanted += ["seed"] * (schedule.seed_trials - len(self._real_seed))
        count = _PARTNER_GAMES_PER_SUCCESS * len(wanted) + 100
        trials = [
            replace(
                trial, purpose=wanted.pop() if wanted and trial.outcome == "success" else "spare"
            )
            for trial in self._play(partner, partner, self._deal(count, "partners"), "partners")
        ]
        if wanted:
            raise SignalryError(
                f"the partner seldom understands itself: {sum(successes(trials))} successes in "
                f"{count:,} trials are too few for schedule.seed_trials and "
                "schedule.validation_trials. Give the items descriptions that differ, or use a "
                "smaller board or another partner"
            )
        return trials + self._real_seed

    def _same_trials(self, store: TrialStore, system: str, round: int) -> list[Trial]:
        """Until they have trials to share, systems that differ only in sharing play alike."""
        if round == 1:
            for other, coupling in SYSTEMS.items():
                if coupling.joint == SYSTEMS[system].joint and (
                    trials := store.trials(system=other, round=1)
                ):
                    return [replace(trial, system=system) for trial in trials]
        return []

    def _deploy(self, system: str, round: int) -> list[Trial]:
        """Plays a round. Seeds ignore the system, so all get the same boards and descriptions."""
        schedule = self._config.schedule
        agent = load_agent(self._folder, self._parts, system, version_name(system, round - 1))
        probes = self._deal(schedule.probe_trials, "probe")
        held_out = self._deal(schedule.held_out_trials, "held out", held_out=True)
        trials = []
        for role in ROLES:
            for purpose, turn, partner, deal in (
                ("play", round, self._partner, self._deal(schedule.trials(round), round, role)),
                ("held out", 0, self._partner, held_out),
                ("probe", 0, self._reserved, probes),
            ):
                listens = role == "listener"
                speaker, listener = (partner, agent) if listens else (agent, self._partner)
                trials += [
                    replace(trial, system=system, round=round, role=role, purpose=purpose)
                    for trial in self._play(speaker, listener, deal, purpose, turn, role)
                ]
        return trials

    def _train(self, store: TrialStore, system: str, rounds: int) -> None:
        """Trains from scratch, on the seed trials and this system's first `rounds` rounds."""
        path = self._folder.model(version_name(system, rounds))
        if path.exists():
            return
        trials, validation = store.trials(purpose="seed"), store.trials(purpose="validation")
        for round in range(1, rounds + 1):
            trials += store.trials(system=system, round=round, purpose="play")
        save_version(path, *fit_version(self._parts, system, trials, validation, first=not rounds))
