"""The players and their trials in hand. Memory holds only what the database already does."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from http import HTTPStatus
from weakref import WeakValueDictionary

from signalry.live.batching import Batcher
from signalry.live.refusal import RefusalError
from signalry.records.live import LiveTrial, Person
from signalry.store.live import Change, LiveStore

LOBBY = "lobby"  # the table of all who wait for a partner
GONE = "This game has ended here. It may have been opened in another window."


class Roster:
    def __init__(self, store: LiveStore, now: float) -> None:
        self._store = store
        self._save = Batcher(store.save, patience=0.004, largest=1000)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.players: dict[str, Person] = {}
        self.by_key: dict[str, str] = {}
        self.by_participant: dict[str, str] = {}
        self.lobby: set[str] = set()
        self._in_hand: dict[str, LiveTrial] = {}
        players = store.players()
        trials = store.in_hand({player.trial for player in players if player.trial})
        # Time that passed while the server was down is not the player's.
        players = [p if p.waiting_since is None else p.but(waiting_since=now) for p in players]
        self._remember(Change(players, [trial.but(since=now) for trial in trials]))
        self._drop(())

    def close(self) -> None:
        self._save.close()

    def __getitem__(self, player: str) -> Person:
        if player not in self.players:
            raise RefusalError(HTTPStatus.UNAUTHORIZED, GONE)
        return self.players[player]

    def trial(self, player: Person) -> LiveTrial | None:
        return self._in_hand.get(player.id)

    def lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    @asynccontextmanager
    async def seated(self, player: str) -> AsyncIterator[Person]:
        """Holds the player's table. It may be another after a commit, so commit once, and last."""
        while True:
            table = self[player].table
            async with self.lock(table):
                if self[player].table == table:
                    yield self[player]
                    return

    async def commit(self, change: Change) -> None:
        """Returns once the change is on the disk. Many players' changes share one write."""
        if deleted := await self._save(change):
            self._drop(deleted)
            raise RefusalError(HTTPStatus.CONFLICT, "This trial has been withdrawn.")
        self._remember(change)

    async def notice_deletions(self) -> None:
        """Players are deleted by another process."""
        known = set(self.players)
        if await asyncio.to_thread(self._store.count_players) != len(known):
            self._drop(known - await asyncio.to_thread(self._store.player_ids))

    def _remember(self, change: Change) -> None:
        trials = {trial.id: trial for trial in change.trials}
        for player in change.players:
            if before := self.players.get(player.id):
                del self.by_key[before.key_digest]
            self.players[player.id], self.by_key[player.key_digest] = player, player.id
            if player.participant:
                self.by_participant[player.participant] = player.id
            (self.lobby.add if player.table == LOBBY else self.lobby.discard)(player.id)
            if player.trial in trials:
                self._in_hand[player.id] = trials[player.trial]
            elif player.trial is None:
                self._in_hand.pop(player.id, None)

    def _drop(self, deleted: Collection[str]) -> None:
        """Their partners go on without them, and without the trial that they shared."""
        for name in deleted:
            if player := self.players.pop(name, None):
                del self.by_key[player.key_digest]
                self.by_participant.pop(player.participant or "", None)
                self._in_hand.pop(name, None)
                self.lobby.discard(name)
        for player in list(self.players.values()):
            trial = self.trial(player)
            if player.trial and not (trial and self.players.keys() >= set(trial.people)):
                player = player.but(trial=None)
                self._remember(Change([player]))
            if player.partner and player.partner not in self.players:
                self._remember(Change([alone(player)]))


def alone(player: Person) -> Person:
    """At a table of their own, with nobody to wait for."""
    stint = None if player.partner else player.stint
    return player.but(partner=None, table=player.id, waiting_since=None, stint=stint)
