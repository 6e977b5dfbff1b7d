"""Takes each player through a sitting. Whatever is sent twice takes effect once."""

import asyncio
import secrets
from collections.abc import Callable
from http import HTTPStatus

from signalry.live import moves
from signalry.live.dealing import Dealer, digest
from signalry.live.opening import Venue
from signalry.live.opponents import Opponents
from signalry.live.refusal import RefusalError
from signalry.live.roster import GONE, LOBBY, Roster, alone
from signalry.live.timekeeping import Timekeeper, parting
from signalry.records.live import LiveTrial, Message, Person
from signalry.records.trial import Role
from signalry.store.live import Change


class Sittings:
    def __init__(self, venue: Venue, clock: Callable[[], float]) -> None:
        self._settings, self._rules, self._clock = venue.settings, venue.host.rules, clock
        self._dealer = Dealer(venue.host, venue.settings)
        round = venue.store.rounds()[-1]
        self.opponents = Opponents(venue.host, round, seconds=venue.settings.model_seconds)
        self.roster = Roster(venue.store, clock())
        self.timekeeper = Timekeeper(self.roster, self.opponents, venue.settings, clock)

    def close(self) -> None:
        self.opponents.close()
        self.roster.close()

    def identify(self, key: str) -> str:
        if (player := self.roster.by_key.get(digest(key))) is None:
            raise RefusalError(HTTPStatus.UNAUTHORIZED, GONE)
        return player

    async def join(self, participant: str | None, role: Role | None) -> str:
        """Returns the player's key. A participant who comes again gets a new key to their seat."""
        if self._settings.require_participant and not participant:
            raise RefusalError(HTTPStatus.FORBIDDEN, "Please use the link that you were given.")
        if role and not self._rules.tutoring:
            raise RefusalError(HTTPStatus.UNPROCESSABLE_ENTITY, "Everyone plays both roles here.")
        key, roster = secrets.token_urlsafe(24), self.roster
        async with roster.lock(f"joining {participant or key}"):
            if known := roster.by_participant.get(participant or ""):
                async with roster.seated(known) as player:
                    await roster.commit(Change([player.but(key_digest=digest(key))]))
            else:
                player = self._dealer.newcomer(participant, key, role, self._clock())
                await roster.commit(Change([player], joining=True))
        return key

    async def go_on(self, name: str, after: str | None) -> None:
        """Puts away the finished trial `after`, and begins whatever comes next."""
        async with self.roster.seated(name) as player:
            trial = self.roster.trial(player)
            is_busy = player.waiting_since is not None or (trial and not trial.outcome)
            if not (player.ending or is_busy or player.trial != after):
                await self._commit(await self._next(player.but(trial=None)))
        await self.timekeeper.settle(name)

    async def say(self, name: str, trial_id: str, message: Message) -> None:
        async with self.roster.seated(name) as player:
            trial = self._own_trial(player, trial_id)
            message = moves.legal_message(message, self._rules)
            if trial.speaker == name and trial.message == message:
                return
            took = self._check_turn(trial, "speaker", name)
            trial = trial.but(message=message, message_seconds=took)
            if trial.system:
                trial = await self._after_model(trial)
            else:
                rest = self._settings.trial_seconds - min(took, self._settings.speaker_seconds)
                trial = trial.but(since=self._clock(), allowed=rest)
            await self._commit(Change([self.roster[one] for one in trial.people], [trial]))

    async def pick(self, name: str, trial_id: str, picks: list[int]) -> None:
        async with self.roster.seated(name) as player:
            trial = self._own_trial(player, trial_id)
            picks = moves.legal_picks(picks, trial, self._rules)
            if trial.listener == name and trial.picks == picks:
                return
            took = self._check_turn(trial, "listener", name)
            trial = moves.after_pick(trial, picks, self._rules).but(pick_seconds=took)
            await self._commit(Change([self.roster[one] for one in trial.people], [trial]))

    async def leave(self, name: str) -> None:
        async with self.roster.seated(name) as player:
            if not player.ending:
                (player, *others), trials, _ = parting(self.roster, player)
                ended = player.but(ending="left", trial=None, stint=None)
                await self.roster.commit(Change([ended, *others], trials))

    async def _next(self, player: Person) -> Change:
        round, now = self.opponents.round, self._clock()
        partner = self.roster[player.partner] if player.partner else None
        if not player.practised:
            return await self._dealt(lambda: self._dealer.drill(player, "practice", round))
        if player.played >= self._settings.trials:
            ended = alone(player).but(ending="finished", stint=None)
            return Change([ended, alone(partner)] if partner else [ended])
        if player.checks_due and player.checks_due[0] <= player.played:
            return await self._dealt(lambda: self._dealer.drill(player, "attention", round))
        if partner:
            if partner.waiting_since is None:
                return Change([player.but(waiting_since=now)])
            return await self._dealt(lambda: self._dealer.between((player, partner), round))
        waits = any(map(self.timekeeper.is_present, self.roster.lobby))
        pairs = player.may_pair and self._dealer.sends_to_lobby(someone_waits=waits)
        decided = player.but(may_pair=False)
        if pairs or not round.systems:
            return Change([decided.but(table=LOBBY, waiting_since=now)])
        return await self._dealt(lambda: self._dealer.against_model(decided, round))

    async def _dealt(self, deal: Callable[[], Change]) -> Change:
        players, (trial,), _ = await asyncio.to_thread(deal)
        if trial.role == "speaker":
            trial = await self._after_model(trial)
        return Change(players, [trial.but(since=self._clock())])

    async def _after_model(self, trial: LiveTrial) -> LiveTrial:
        return moves.after_model(trial, await self.opponents.move(trial), self._rules)

    async def _commit(self, change: Change) -> None:
        players = change.players
        for trial in change.trials:
            players = [moves.credited(player, trial) for player in players]
        await self.roster.commit(Change(players, change.trials))

    def _own_trial(self, player: Person, trial_id: str) -> LiveTrial:
        trial = self.roster.trial(player)
        if trial is None or trial.id != trial_id:
            raise RefusalError(HTTPStatus.NOT_FOUND, "That is not the trial you are playing.")
        return trial

    def _check_turn(self, trial: LiveTrial, role: Role, name: str) -> float:
        """Returns the seconds that the move took."""
        if trial.outcome in ("timeout", "left") or self.timekeeper.is_overdue(trial):
            raise RefusalError(HTTPStatus.GONE, "Time ran out before that arrived.")
        if not trial.mover == name == getattr(trial, role):
            raise RefusalError(HTTPStatus.CONFLICT, "It is not your turn.")
        return round(max(0, self._clock() - trial.since), 3)
