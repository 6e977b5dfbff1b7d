"""A hosted model as speaker and listener, with its replies kept on disk."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Event
from typing import TypeVar

from torch import Tensor

from signalry.agents.hosted.endpoint import Endpoint
from signalry.agents.hosted.prompts import (
    Content,
    Prompts,
    Reply,
    is_whole,
    read_message,
    read_picks,
)
from signalry.agents.hosted.settings import Limits, ModelOptions
from signalry.core import Format, progress_bar, reading, write
from signalry.core.address import Address
from signalry.core.files import cache_folder, filling
from signalry.games.boards import Boards, as_places, as_sets
from signalry.games.game import Game
from signalry.games.player import (
    AnyMessage,
    Picks,
    Player,
    Said,
    Turn,
    Unreadable,
    UnreadableMoveError,
)
from signalry.worlds.dataset import Dataset

Move = TypeVar("Move")

_KEPT = 30_000  # characters of an unreadable reply, which a spreadsheet's cell still holds
# The version is part of each file's hash. A file of version 1 is never found, because it may hold
# half of a reply that the provider broke off, and does not say so.
_FORMAT = Format("reply", 2)


class HostedPlayer(Player):
    """It keeps nothing between moves, so several threads may play with it at once."""

    batched = True

    def __init__(
        self,
        setting: str,
        name: str,
        dataset: Dataset,
        game: Game,
        *,
        cache: bool = True,
        seconds: float | None = None,
    ) -> None:
        address, limits = Address.of(setting, name), Limits.from_environment()
        if seconds is not None:
            shorter = {"timeout": min(limits.timeout, seconds), "retries": min(limits.retries, 1)}
            limits = limits.model_copy(update=shorter)
        options = ModelOptions.of(setting, address)
        self.name, self._concurrency = address.model, limits.concurrency
        self._address, self._sampling = address, options.sampling
        self._prompts = Prompts(dataset, options, many_picks=game.many_picks)
        self._endpoint = Endpoint(address, limits, options.sampling)
        folder = re.sub(r"[^\w-]+", "_", address.model)[-100:]
        self._cache = cache_folder() / "replies" / folder if cache else None

    def speak_batch(self, boards: Boards, targets: Tensor, turn: Turn) -> list[Said]:
        rows = enumerate(zip(boards.names, as_places(targets), strict=True))
        prompts = [partial(self._prompts.speaker, *row, turn.history(n)) for n, row in rows]
        messages = self._moves(prompts, read_message, turn)
        return [Said("", error=m) if isinstance(m, Unreadable) else Said(m) for m in messages]

    def listen_batch(self, boards: Boards, messages: Sequence[AnyMessage], turn: Turn) -> Picks:
        rows, size = enumerate(zip(boards.names, messages, strict=True)), boards.numbers.shape[1]
        prompts = [partial(self._prompts.listener, *row, turn.history(n)) for n, row in rows]
        read = partial(read_picks, size=size, many=turn.game.many_picks)
        picks = self._moves(prompts, read, turn)
        errors = {row: one for row, one in enumerate(picks) if isinstance(one, Unreadable)}
        places = [() if isinstance(one, Unreadable) else one for one in picks]
        return Picks(as_sets(places, size), errors=errors)

    def _moves(
        self, prompts: Sequence[Callable[[], Content]], read: Callable[[Reply], Move], turn: Turn
    ) -> list[Move | Unreadable]:
        stopped = Event()

        def move(row: int) -> Move | Unreadable:
            if stopped.is_set():
                return Unreadable("the job was stopped")
            # Trials that look alike are still separate draws. Naming each by its stream, with no
            # draw from it, lets a longer job reuse the replies of a shorter one.
            trial = turn.rng.initial_seed(), row, len(turn.history(row))
            try:
                reply = self._reply(prompts[row](), trial, stopped)
                return read(reply)
            except UnreadableMoveError as error:
                return Unreadable(str(error), reply.text[-_KEPT:])
            except BaseException:
                stopped.set()
                raise

        moves: list[Move | Unreadable] = []
        with (
            ThreadPoolExecutor(self._concurrency) as pool,
            progress_bar(self.title, len(prompts), transient=True) as bar,
        ):
            try:
                for one in pool.map(move, range(len(prompts))):
                    moves.append(one)
                    bar.reach(len(moves))
            finally:
                stopped.set()  # open requests still finish, and their replies are kept
        return moves

    def _reply(self, content: Content, trial: tuple[int, ...], stopped: Event) -> Reply:
        """Whole replies are kept, so none is paid for twice. Of a prompt, only a hash is kept."""
        if not self._cache:
            return self._endpoint.ask(content, stopped)
        model = _FORMAT.version, self._address.url, self._address.model
        request = json.dumps([model, [content, self._sampling, trial]])
        name = hashlib.sha256(request.encode()).hexdigest()
        path = self._cache / name[:2] / f"{name[2:32]}.json"
        if not path.exists():
            with filling(path):  # another process that wants this reply waits for it
                if not path.exists():
                    if not is_whole(reply := self._endpoint.ask(content, stopped)):
                        return reply
                    write(path, json.dumps(_FORMAT.stamp | {"text": reply.text}))
            with suppress(OSError):  # nobody needs the lock once the reply is there
                path.with_name(f"{path.name}.lock").unlink()
        with reading(path, "a cached reply (delete it to ask again)"):
            return Reply(str(_FORMAT.check(json.loads(path.read_bytes()), path)["text"]))
