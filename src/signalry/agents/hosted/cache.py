"""Whole replies on disk, so that none is paid for twice. Of a prompt, only a hash is kept."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress

from signalry.agents.hosted.moves import Reply, is_whole
from signalry.core import Format, reading, write
from signalry.core.address import Address
from signalry.core.cache import cache_folder, filling

# The version is part of each file's hash. A file of version 1 is never found, because it may hold
# half of a reply that the provider broke off, and does not say so.
FORMAT = Format("reply", 2)


class ReplyCache:
    """A file for each reply, in a folder for each model."""

    def __init__(self, address: Address) -> None:
        self._model = FORMAT.version, address.url, address.model
        self._folder = cache_folder() / "replies" / re.sub(r"[^\w-]+", "_", address.model)[-100:]

    def reply(self, request: object, ask: Callable[[], Reply]) -> Reply:
        """The stored reply to `request`, which is any JSON. If there is none, `ask` gets it."""
        name = hashlib.sha256(json.dumps([self._model, request]).encode()).hexdigest()
        path = self._folder / name[:2] / f"{name[2:32]}.json"
        if not path.exists():
            with filling(path):  # another process that wants this reply waits for it
                if not path.exists():
                    if not is_whole(reply := ask()):
                        return reply
                    write(path, json.dumps(FORMAT.stamp | {"text": reply.text}))
            with suppress(OSError):  # nobody needs the lock once the reply is there
                path.with_name(f"{path.name}.lock").unlink()
        with reading(path, "a cached reply (delete it to ask again)"):
            return Reply(str(FORMAT.check(json.loads(path.read_bytes()), path)["text"]))
