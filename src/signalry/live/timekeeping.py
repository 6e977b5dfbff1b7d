"""Applies time limits, notices players who have gone, and pairs those in the lobby."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress

from signalry.experiments.people.settings import LiveSettings
from signalry.live.guards import RequestError
from signalry.live.moves import ended
from signalry.live.registry import LOBBY, PlayerRegistry
from signalry.records.live import LiveTrial, Person, unpaired
from signalry.records.trial import ROLES
from signalry.store.live import Change

GRACE = 1.0  # seconds, for a move that was sent in time to arrive
# Seconds of silence after which a page has lost its connection, and its player has gone.
CUT_OFF_AFTER = 8.0  # a page calls at least every 5
ABSENT_AFTER = 20.0


class Timekeeper:
    def __init__(
        self,
        registry: PlayerRegistry,
        opponents: Callable[[Person], list[str]],
        settings: LiveSettings,
        clock: Callable[[], float],
    ) -> None:
        self._registry, self._opponents = registry, opponents
        self._settings, self._clock = settings, clock
        self._started = clock()
        self._last_seen: dict[str, float] = {}
        self._came_back: dict[str, float] = {}

    async def heartbeat(self, name: str) -> None:
        """Marks the player as present. Deadlines apply first, so a late return cannot undo them."""
        await self.apply_deadlines(name)
        if self.silence(name) > CUT_OFF_AFTER:
            self._came_back[name] = self._clock()
        self.note_presence(name)

    def note_presence(self, name: str) -> None:
        self._last_seen[name] = self._clock()

    def is_present(self, name: str) -> bool:
        return name in self._last_seen and not self._is_absent(name)

    def silence(self, name: str) -> float:
        """Seconds since their page last called, or since the server started."""
        return self._clock() - self._last_seen.get(name, self._started)

    def in_lobby(self, condition: str | None) -> list[str]:
        present = filter(self.is_present, self._registry.lobby)
        return [name for name in present if self._registry[name].condition == condition]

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
            gone = list(filter(self._is_absent, (player.id, player.partner)))
            if gone or self._waited(player) > longest_wait(player, self._settings):
                first = self._registry[gone[0]] if gone else player
                is_done = first.played >= self._settings.of(first.condition).trials
                dropped = [] if is_done else gone or [player.partner]
                return disconnect(self._registry, first, dropped)
        trial = self._registry.trial(player)
        if trial and self.is_overdue(trial):
            # Whoever was cut off for part of their turn did not have its whole time.
            mover = str(trial.mover)
            if self._came_back.get(mover, 0) > trial.since or self.silence(mover) > CUT_OFF_AFTER:
                trial = trial.but(outcome="left", gone=[mover])
            else:
                trial = trial.but(outcome="timeout")
            return Change(self._registry.people_in(trial), [trial])
        return None

    def _in_lobby(self, player: Person) -> Change | None:
        present = self.in_lobby(player.condition)
        others = (self._registry[name] for name in present if name != player.id)
        suitable = [one for one in others if {*one.roles, *player.roles} == set(ROLES)]
        if player.id in present and suitable:
            partner = max(suitable, key=self._waited)
            shared = {"group": secrets.token_hex(8), "waiting_since": None, "block": None}
            pair = player.but(partner=partner.id), partner.but(partner=player.id)
            return Change([one.but(dropped_out=False, **shared) for one in pair])
        is_over = self._waited(player) > longest_wait(player, self._settings)
        if self._opponents(player):
            return Change([unpaired(player)]) if is_over else None
        if self._is_absent(player.id):  # the wait earns a code, so it begins anew if they return
            return Change([unpaired(player)])
        return Change([ended(player, "no partner", self._settings)]) if is_over else None

    def _is_absent(self, name: str) -> bool:
        return self.silence(name) > ABSENT_AFTER

    def _waited(self, player: Person) -> float:
        return 0 if player.waiting_since is None else self._clock() - player.waiting_since


def longest_wait(player: Person, settings: LiveSettings) -> float:
    """Seconds in the lobby; or for a partner, time enough to play an attention check."""
    return settings.lobby_seconds if player.group == LOBBY else 2 * settings.trial_seconds


def disconnect(registry: PlayerRegistry, player: Person, gone: Sequence[str] = ()) -> Change:
    """Unpairs the player, who comes first in the change, and ends their open trial as "left".

    `gone` names those of the pair who dropped out.
    """
    pair = [player, registry[player.partner]] if player.partner else [player]
    trial = registry.trial(player)
    trials = [trial.but(outcome="left", gone=list(gone))] if trial and not trial.outcome else []
    pair = [one.but(dropped_out=True) if one.id in gone else one for one in pair]
    return Change(list(map(unpaired, pair)), trials)
