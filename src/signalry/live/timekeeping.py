"""What happens by the clock: time-outs, players who vanish, and the lobby."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from signalry.experiments.people.settings import LiveSettings
from signalry.live.moves import credited
from signalry.live.opponents import Opponents
from signalry.live.refusal import RefusalError
from signalry.live.roster import LOBBY, Roster, alone
from signalry.records.live import LiveTrial, Person
from signalry.store.live import Change

GRACE = 1.0  # seconds, for a move that was sent in time to arrive
ABSENT_AFTER = 20.0  # seconds of silence; a page calls at least every 5


class Timekeeper:
    def __init__(
        self,
        roster: Roster,
        opponents: Opponents,
        settings: LiveSettings,
        clock: Callable[[], float],
    ) -> None:
        self._roster, self._opponents = roster, opponents
        self._settings, self._clock = settings, clock
        self._started = clock()
        self._heard: dict[str, float] = {}

    async def hear_from(self, name: str) -> None:
        """What was due in their silence happens first, so a late return does not hide it."""
        await self.settle(name)
        self._heard[name] = self._clock()

    def is_present(self, name: str) -> bool:
        return name in self._heard and not self._is_absent(name)

    def is_overdue(self, trial: LiveTrial) -> bool:
        if trial.outcome or trial.allowed is None:
            return False
        return self._clock() > trial.since + trial.allowed + GRACE

    async def settle_all(self) -> None:
        due = [name for name, player in self._roster.players.items() if self._due(player)]
        with suppress(RefusalError):  # one of them was deleted meanwhile
            await asyncio.gather(*map(self.settle, due))

    async def settle(self, name: str) -> None:
        if self._due(self._roster[name]):
            async with self._roster.seated(name) as player:
                if change := self._due(player):
                    await self._roster.commit(change)

    def _due(self, player: Person) -> Change | None:
        if player.table == LOBBY:
            return self._in_lobby(player)
        if player.partner:
            if gone := next(filter(self._is_absent, (player.id, player.partner)), None):
                return parting(self._roster, self._roster[gone])
            # Time enough for the partner to play an attention check.
            if self._waited(player) > 2 * self._settings.trial_seconds:
                return parting(self._roster, player)
        trial = self._roster.trial(player)
        if trial and self.is_overdue(trial):
            trial = trial.but(outcome="left" if self._is_absent(player.id) else "timeout")
            return Change([credited(self._roster[one], trial) for one in trial.people], [trial])
        return None

    def _in_lobby(self, player: Person) -> Change | None:
        present = [name for name in self._roster.lobby if self.is_present(name)]
        if player.id in present and len(present) > 1:
            others = (self._roster[name] for name in present if name != player.id)
            partner = max(others, key=self._waited)
            table = {"table": secrets.token_hex(8), "waiting_since": None, "stint": None}
            pair = player.but(partner=partner.id, **table), partner.but(partner=player.id, **table)
            return Change(pair)
        if self._waited(player) > self._settings.lobby_seconds:
            ending = None if self._opponents.round.systems else "no partner"
            return Change([alone(player).but(ending=ending)])
        return None

    def _is_absent(self, name: str) -> bool:
        return self._clock() - self._heard.get(name, self._started) > ABSENT_AFTER

    def _waited(self, player: Person) -> float:
        if player.waiting_since is None:
            return 0
        return self._clock() - player.waiting_since


def parting(roster: Roster, player: Person) -> Change:
    """The player gets up, and comes first in the change. Their open trial was left."""
    table = [player, *([roster[player.partner]] if player.partner else [])]
    trial = roster.trial(player)
    if trial is None or trial.outcome:
        return Change([alone(one) for one in table])
    trial = trial.but(outcome="left")
    return Change([alone(credited(one, trial)) for one in table], [trial])
