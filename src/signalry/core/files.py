"""Atomic writes, locks, the cache's folder, and the version stamp of every stored format."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import IO, Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from signalry.core.errors import SignalryError

Location = str | PathLike[str]
PARTIAL = ".partial"
LEFTOVER = "." + "[0-9a-f]" * 8 + PARTIAL  # what a killed writer leaves after a file's name
_LONGEST_STEM = 59  # characters of up to 4 bytes, so that the whole name fits in 255
_BEGINNING = 2**20  # bytes, by which a file's kind is known
_READ_ERRORS = (OSError, EOFError, ValueError, KeyError, TypeError, RecursionError)


@contextmanager
def replacing(path: Path, *, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Opens a temporary file, which replaces `path` once it is complete and on the disk.

    Each writer has its own, so of several at once, the last to finish leaves its whole file.
    """
    if path.exists() and not path.is_file():
        raise SignalryError(f"cannot write {path}: it is not a plain file; name a file")
    partial = path.with_name(f"{path.name[:_LONGEST_STEM]}.{token_hex(4)}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise SignalryError(
            f"cannot write {path}: {error.strerror}. What was saved before is intact"
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write(path: Path, content: bytes | str, *, mode: int = 0o666) -> None:
    with replacing(path, mode=mode) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def check_replaceable(path: Path, what: str, beginning: str) -> None:
    """Refuses to replace a file that a user named, unless it is empty or an earlier `what`.

    `beginning` is a pattern for how each such output begins.
    """
    with reading(path, what):
        if not path.is_file():
            return
        with path.open("rb") as file:
            found = file.read(_BEGINNING).decode(errors="replace")
    if found and not re.match(beginning, found):
        raise SignalryError(
            f"{path} exists, and is not {what}; name another place, or replace it with --overwrite"
        )


@contextmanager
def reading(path: Path, what: str, *also: type[Exception]) -> Iterator[None]:
    """Turns the errors from a missing, truncated or wrong kind of file into one message."""
    errors: tuple[type[Exception], ...] = (*_READ_ERRORS, *also)
    try:
        yield
    except FileNotFoundError:
        raise SignalryError(f"{path} is missing; it should be {what}") from None
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise SignalryError(f"cannot read {path} as {what}: {cause}") from error


@contextmanager
def locked(folder: Path, busy: str | None = None, *, mode: int = 0o777) -> Iterator[None]:
    """Creates and locks `folder`. If another process has it, raises `busy` or, with none, waits.

    The system drops the lock when its process dies, so killed work can resume.
    """
    lock = FileLock(folder / ".lock", timeout=0 if busy else -1)
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise SignalryError(busy) from None
    except OSError as error:
        raise SignalryError(f"cannot write in {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


@dataclass(frozen=True)
class Format:
    name: str
    version: int

    @property
    def stamp(self) -> dict[str, Any]:
        return {"format": f"signalry.{self.name}", "version": self.version}

    def check(self, stored: Any, path: Path) -> dict[str, Any]:
        """Checks the format and version of `stored`, and returns its other fields."""
        if not isinstance(stored, dict) or stored.get("format") != self.stamp["format"]:
            raise SignalryError(f"{path} is not a Signalry {self.name} file")
        if stored.get("version") not in range(1, self.version + 1):
            raise SignalryError(
                f"{path} has {self.name} format {stored.get('version')}, and this Signalry "
                f"reads up to {self.version}; upgrade Signalry"
            )
        return {key: value for key, value in stored.items() if key not in self.stamp}


def cache_folder() -> Path:
    """The folder in SIGNALRY_CACHE, or else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("SIGNALRY_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("signalry", appauthor=False)


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """Locks a folder of the cache, so that only one process writes it at a time."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(folder.name + ".lock")):
            yield
    except OSError as error:
        raise SignalryError(
            f"cannot write {folder}: {error.strerror}; set SIGNALRY_CACHE to another folder"
        ) from error
