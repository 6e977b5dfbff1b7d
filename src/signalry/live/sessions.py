"""Takes each participant through a session. A request that is sent twice takes effect once."""

import asyncio
import secrets
from collections.abc import Callable
from http import HTTPStatus

from signalry.live import moves
from signalry.live.guards import RequestError
from signalry.live.models import DeployedModels
from signalry.live.opening import ServedExperiment
from signalry.live.registry import LOBBY, PlayerRegistry
from signalry.live.sampling import TrialSampler, digest
from signalry.live.timekeeping import Timekeeper, disconnect
from signalry.records.live import LiveTrial, Message, Person, unpaired
from signalry.records.trial import Role
from signalry.store.live import Change


class Sessions:
    def __init__(self, served: ServedExperiment, clock: Callable[[], float]) -> None:
        self._settings, self._rules, self._clock = served.settings, served.host.rules, clock
        self._store, self._sampler = served.store, TrialSampler(served.host, served.settings)
        round = served.store.rounds()[-1]
        self.models = DeployedModels(served.host, round, seconds=served.settings.model_seconds)
        self.registry = PlayerRegistry(served.store, clock)
        self.timekeeper = Timekeeper(self.registry, self.opponents, served.settings, clock)

    def close(self) -> None:
        self.models.close()
        self.registry.close()

    def opponents(self) -> list[str]:
        return list(self._sampler.opponents(self.models.round))

    async def join(self, participant: str | None, role: Role | None) -> str:
        """Returns the player's key. A returning participant gets a new key to the same session."""
        if self._settings.require_participant and not participant:
            raise RequestError(HTTPStatus.FORBIDDEN, "Please use the link that you were given.")
        if role and not self._rules.person_learns:
            raise RequestError(HTTPStatus.UNPROCESSABLE_ENTITY, "Everyone plays both roles here.")
        key, registry = secrets.token_urlsafe(24), self.registry
        async with registry.lock(f"joining {participant or key}"):
            if known := registry.by_participant.get(participant or ""):
                async with registry.locked(known) as player:
                    await registry.commit(Change([player.but(key_digest=digest(key))]))
            else:
                player = self._sampler.new_player(participant, key, role, self._clock())
                await registry.commit(Change([player], joining=True))
        return key

    async def next_trial(self, name: str, after: str | None) -> None:
        """Moves on from the finished trial `after` to whatever comes next."""
        async with self.registry.locked(name) as player:
            trial = self.registry.trial(player)
            is_busy = player.waiting_since is not None or (trial and not trial.outcome)
            if not (player.ending or is_busy or player.trial != after):
                await self.registry.commit(await self._next(player.but(trial=None)))
        await self.timekeeper.apply_deadlines(name)

    async def say(self, name: str, trial_id: str, message: Message) -> None:
        async with self.registry.locked(name) as player:
            trial = self._own_trial(player, trial_id)
            message = moves.legal_message(message, self._rules)
            if trial.speaker == name and trial.message == message:
                return
            took = self._check_turn(trial, "speaker", name)
            trial = trial.but(message=message, message_seconds=took)
            if trial.system:
                trial = await self._after_model(trial, player)
            else:
                rest = self._settings.trial_seconds - min(took, self._settings.speaker_seconds)
                trial = trial.but(since=self._clock(), allowed=rest)
            await self.registry.commit(Change(self.registry.people_in(trial), [trial]))

    async def pick(self, name: str, trial_id: str, picks: list[int]) -> None:
        async with self.registry.locked(name) as player:
            trial = self._own_trial(player, trial_id)
            picks = moves.legal_picks(picks, trial, self._rules)
            if trial.listener == name and trial.picks == picks:
                return
            took = self._check_turn(trial, "listener", name)
            trial = moves.after_pick(trial, picks, self._rules).but(pick_seconds=took)
            await self.registry.commit(Change(self.registry.people_in(trial), [trial]))

    async def leave(self, name: str) -> None:
        async with self.registry.locked(name) as player:
            if not player.ending:
                (player, *others), trials, _ = disconnect(self.registry, player)
                ended = player.but(ending="left", trial=None, block=None)
                await self.registry.commit(Change([ended, *others], trials))

    async def _next(self, player: Person) -> Change:
        round, now, sampler = self.models.round, self._clock(), self._sampler
        partner = self.registry[player.partner] if player.partner else None
        if not player.practised:
            return await self._begin(lambda: sampler.instructed_trial(player, "practice", round))
        if player.played >= self._settings.trials:
            ended = unpaired(player).but(ending="finished", block=None)
            return Change([ended, unpaired(partner)] if partner else [ended])
        if player.checks_due and player.checks_due[0] <= player.played:
            return await self._begin(lambda: sampler.instructed_trial(player, "attention", round))
        if partner:
            if partner.waiting_since is None:
                return Change([player.but(waiting_since=now)])
            return await self._begin(lambda: sampler.between_people((player, partner), round))
        waits = any(map(self.timekeeper.is_present, self.registry.lobby))
        pairs = player.may_pair and sampler.sends_to_lobby(round, someone_waits=waits)
        decided = player.but(may_pair=False)
        if pairs or not self.opponents():
            return Change([decided.but(group=LOBBY, waiting_since=now)])
        return await self._begin(lambda: sampler.against_model(decided, round))

    async def _begin(self, sample: Callable[[], Change]) -> Change:
        players, (trial,), _ = await asyncio.to_thread(sample)
        if trial.role == "speaker":
            trial = await self._after_model(trial, players[0])
        return Change(players, [trial.but(since=self._clock())])

    async def _after_model(self, trial: LiveTrial, player: Person) -> LiveTrial:
        game = player.block.game if player.block else None
        history = await asyncio.to_thread(self._store.history, game.earlier) if game else []
        return moves.after_model(trial, await self.models.move(trial, history), self._rules)

    def _own_trial(self, player: Person, trial_id: str) -> LiveTrial:
        trial = self.registry.trial(player)
        if trial is None or trial.id != trial_id:
            raise RequestError(HTTPStatus.NOT_FOUND, "That is not the trial you are playing.")
        return trial

    def _check_turn(self, trial: LiveTrial, role: Role, name: str) -> float:
        """Refuses a move that is late or out of turn. Returns the seconds that it took."""
        if trial.outcome in ("timeout", "left") or self.timekeeper.is_overdue(trial):
            raise RequestError(HTTPStatus.GONE, "Time ran out before that arrived.")
        if not trial.mover == name == getattr(trial, role):
            raise RequestError(HTTPStatus.CONFLICT, "It is not your turn.")
        return round(max(0, self._clock() - trial.since), 3)
