"""Applies time limits, notices players who have gone, and pairs those in the lobby."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from signalry.experiments.people.settings import LiveSettings
from signalry.live.guards import RequestError
from signalry.live.registry import LOBBY, PlayerRegistry
from signalry.records.live import LiveTrial, Person, unpaired
from signalry.store.live import Change

GRACE = 1.0  # seconds, for a move that was sent in time to arrive
ABSENT_AFTER = 20.0  # seconds of silence; a page calls at least every 5


class Timekeeper:
    def __init__(
        self,
        registry: PlayerRegistry,
        opponents: Callable[[], list[str]],
        settings: LiveSettings,
        clock: Callable[[], float],
    ) -> None:
        self._registry, self._opponents = registry, opponents
        self._settings, self._clock = settings, clock
        self._started = clock()
        self._last_seen: dict[str, float] = {}

    async def heartbeat(self, name: str) -> None:
        """Marks the player as present. Deadlines apply first, so a late return cannot undo them."""
        await self.apply_deadlines(name)
        self._last_seen[name] = self._clock()

    def is_present(self, name: str) -> bool:
        return name in self._last_seen and not self._is_absent(name)

    def is_overdue(self, trial: LiveTrial) -> bool:
        if trial.outcome or trial.allowed is None:
            return False
        return self._clock() > trial.since + trial.allowed + GRACE

    async def tick(self) -> None:
        registry = self._registry
        pending = filter(self._pending, registry.players.values())
        # Whoever holds their lock may be waiting for a slow model, and the others must not.
        due = [player.id for player in pending if not registry.lock(player.group).locked()]
        with suppress(RequestError):  # one of them was deleted meanwhile
            await asyncio.gather(*map(self.apply_deadlines, due))

    async def apply_deadlines(self, name: str) -> None:
        if self._pending(self._registry[name]):
            async with self._registry.locked(name) as player:
                if change := self._pending(player):
                    await self._registry.commit(change)

    def _pending(self, player: Person) -> Change | None:
        if player.group == LOBBY:
            return self._in_lobby(player)
        if player.partner:
            if gone := next(filter(self._is_absent, (player.id, player.partner)), None):
                return disconnect(self._registry, self._registry[gone])
            # Time enough for the partner to play an attention check.
            if self._waited(player) > 2 * self._settings.trial_seconds:
                return disconnect(self._registry, player)
        trial = self._registry.trial(player)
        if trial and self.is_overdue(trial):
            trial = trial.but(outcome="left" if self._is_absent(player.id) else "timeout")
            return Change(self._registry.people_in(trial), [trial])
        return None

    def _in_lobby(self, player: Person) -> Change | None:
        present = [name for name in self._registry.lobby if self.is_present(name)]
        if player.id in present and len(present) > 1:
            others = (self._registry[name] for name in present if name != player.id)
            partner = max(others, key=self._waited)
            shared = {"group": secrets.token_hex(8), "waiting_since": None, "block": None}
            first = player.but(partner=partner.id, **shared)
            return Change([first, partner.but(partner=player.id, **shared)])
        if self._waited(player) > self._settings.lobby_seconds:
            ending = None if self._opponents() else "no partner"
            return Change([unpaired(player).but(ending=ending)])
        return None

    def _is_absent(self, name: str) -> bool:
        return self._clock() - self._last_seen.get(name, self._started) > ABSENT_AFTER

    def _waited(self, player: Person) -> float:
        return 0 if player.waiting_since is None else self._clock() - player.waiting_since


def disconnect(registry: PlayerRegistry, player: Person) -> Change:
    """Unpairs the player, who comes first in the change, and ends their open trial as "left"."""
    pair = [player, registry[player.partner]] if player.partner else [player]
    trial = registry.trial(player)
    trials = [trial.but(outcome="left")] if trial and not trial.outcome else []
    return Change([unpaired(one) for one in pair], trials)
