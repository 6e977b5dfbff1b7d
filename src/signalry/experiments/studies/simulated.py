"""A study's partners when a simulation, or any other player, stands in for people."""

from dataclasses import replace
from functools import lru_cache
from itertools import islice

from signalry.agents.partners.build import simulated_partners
from signalry.core import SignalryError
from signalry.core.device import CPU
from signalry.core.random import stream
from signalry.experiments.peoples_words import check_may_hear
from signalry.experiments.players import open_player
from signalry.experiments.studies.build import StudyParts
from signalry.experiments.studies.recorded import seed_trials
from signalry.games.boards import Deal
from signalry.games.play import play
from signalry.games.player import Player, Turn
from signalry.games.repeated import Games, deal_games, play_games
from signalry.records.trial import SIMULATED_PLAYER, Role, Trial, Trials

_PARTNER_GAMES_PER_SUCCESS = 6  # twice what tangram partners need
_PARTNER_GAMES_AT_ONCE = 100


class SimulatedPartners:
    def __init__(self, parts: StudyParts) -> None:
        """Loads the partner and any real games, so that bad input fails first."""
        self._parts, self._config = parts, parts.config
        config, game, dataset = parts.config, parts.game, parts.dataset
        self._dealers = [game.dealer(dataset, held_out=side) for side in (False, True)]
        self._deal = lru_cache(4)(self._new_deal)  # the systems share a round's four sets of boards
        self.name: str | None = None
        if config.partner == "simulated":
            self._partner, self._reserved = simulated_partners(dataset, game)
        else:
            if config.seed_games and config.rounds:
                source = "the systems learn to say what the people in seed_games said"
                check_may_hear(config.partner, source, config.send_words_to)
            self._partner = self._reserved = open_player(
                "partner", config.partner, config, dataset, game
            )
            self.name = self._partner.title
            self._play(self._partner, self._partner, self._deal(1))
        self._real_seed = seed_trials(parts) if config.seed_games else []

    def manifest_fields(self) -> dict[str, object]:
        return {}

    def with_each_other(self) -> list[Trial]:
        """Their first successes are the seed and validation."""
        schedule, partner = self._config.schedule, self._partner
        wanted = ["validation"] * schedule.validation_trials
        wanted += ["seed"] * (schedule.seed_trials - len(self._real_seed))
        count = _PARTNER_GAMES_PER_SUCCESS * len(wanted) + 100
        trials = Trials()
        # Another player may be slow or paid for, so it plays only until there are enough.
        step = _PARTNER_GAMES_AT_ONCE if self.name else count
        while wanted and len(trials) < count:
            name: tuple[int | str, ...] = ("partners", len(trials)) if trials else ("partners",)
            boards = self._new_deal(min(step, count - len(trials)), *name)
            for trial in self._play(partner, partner, boards, *name):
                used = wanted and trial.outcome == "success"
                trials.append(replace(trial, purpose=wanted.pop() if used else "spare"))
        if wanted:
            successes = sum(trial.outcome == "success" for trial in trials)
            unread = ""
            if reason := next(iter(trials.error_reasons), None):
                unread = f" ({trials.errors:,} were errors, most often from the {reason})"
            raise SignalryError(
                f"the partner seldom understands itself: {successes} successes in "
                f"{count:,} trials{unread} are too few for schedule.seed_trials and "
                "schedule.validation_trials. Give the items descriptions that differ, or use a "
                "smaller board or another partner"
            )
        return trials + self._real_seed

    def play(self, agent: Player, role: Role, purpose: str, round: int) -> list[Trial]:
        """Seeds ignore the system, so all get the same boards and descriptions."""
        schedule, repetitions = self._config.schedule, self._config.repetitions
        if purpose == "play":
            boards = self._deal(schedule.trials(round), round, role, repetitions=repetitions)
        elif purpose == "held out":
            count = schedule.held_out_trials
            boards = self._deal(count, purpose, held_out=True, repetitions=repetitions)
        else:
            boards = self._deal(schedule.probe_trials, purpose)
        describer = self._reserved if purpose == "probe" else self._partner
        players = (describer, agent) if role == "listener" else (agent, self._partner)
        return self._play(*players, boards, purpose, round * (purpose == "play"), role)

    def _new_deal(
        self, count: int, *name: int | str, held_out: bool = False, repetitions: int | None = None
    ) -> Deal | Games:
        dealer, name = self._dealers[held_out], (self._config.seed, "boards", *name)
        if repetitions:
            return deal_games(self._parts.game, dealer, count, repetitions, *name)
        return Deal.of(self._parts.dataset, list(islice(dealer.trials(*name), count)))

    def _play(
        self, speaker: Player, listener: Player, boards: Deal | Games, *name: int | str
    ) -> list[Trial]:
        turn = Turn(self._parts.game, stream(CPU, self._config.seed, *name))
        if isinstance(boards, Deal):
            trials = play(speaker, listener, boards, turn).trials()
        else:
            trials = list(play_games(speaker, listener, self._parts.dataset, boards, turn))
        if not self.name:
            return trials
        # Whoever stands in for people is recorded as simulated.
        label = f"{SIMULATED_PLAYER}, {self.name}"
        names = [label if one is self._partner else one.title for one in (speaker, listener)]
        return [replace(trial, speaker=names[0], listener=names[1]) for trial in trials]
