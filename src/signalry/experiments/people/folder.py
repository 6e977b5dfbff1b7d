"""The folder `live` of a study or run: its settings, and the database of people or a link to it."""

import json
import secrets
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w

from signalry.core import Format, SignalryError, merge, parse, reading, write
from signalry.core.files import locked
from signalry.experiments.config import FORMAT as CONFIG_FORMAT
from signalry.experiments.config import read_settings
from signalry.experiments.people.settings import LiveConfig, LiveSettings

if TYPE_CHECKING:
    from signalry.store import LiveStore
    from signalry.store.database import Address

_FORMAT = Format("database", 1)


class LiveFolder:
    def __init__(self, parent: Path) -> None:
        self.parent, self.path = parent, parent / "live"
        self._settings = self.path / "settings.toml"
        self._link = self.path / "database.json"
        self._default = self.path / "people.sqlite"

    @property
    def served(self) -> bool:
        return self._link.exists()

    def settings(
        self,
        *changes: dict[str, Any],
        start: dict[str, Any] | None = None,
        file: Path | None = None,
    ) -> LiveSettings:
        """Applies `changes` to the saved settings, or else to `start`. Each has the key live.

        An error names `file` as where the changes came from.
        """
        if self._settings.exists():
            start = read_settings(self._settings)
            parse(LiveConfig, start, str(self._settings))
        values = merge(start or {}, *changes)
        for live in (change["live"] for change in changes):
            # Given whole, since merging could never remove a condition or one of its settings.
            if isinstance(live, dict) and isinstance(values["live"], dict) and "conditions" in live:
                values["live"] = values["live"] | {"conditions": live["conditions"]}
        given, saved = merge(*changes).get("live"), (start or {}).get("live", {})
        if isinstance(given, dict) and given.get("consent") not in (None, saved.get("consent")):
            # What was confirmed of one text says nothing of another.
            values["live"] = values["live"] | {"consent_covers": given.get("consent_covers", [])}
        return parse(LiveConfig, values, f"{file} and arguments" if file else "settings").live

    def keep(self, settings: LiveSettings) -> None:
        stored = CONFIG_FORMAT.stamp | {"live": settings.model_dump(exclude_none=True)}
        with reading(self._settings, "settings in UTF-8"):
            write(self._settings, tomli_w.dumps(stored, multiline_strings=True))

    def open(self, address: "Address | None" = None) -> "LiveStore":
        """Opens the folder's database. Give `address` if the database has moved."""
        if not self.served:
            raise SignalryError(f"nobody has played in {self.parent}; run `signalry serve` first")
        owner, saved = self._read_link()
        if address is None:
            return self._checked(saved, owner)
        try:
            return self._checked(address, owner)
        except SignalryError as error:
            raise SignalryError(
                f"{error}. The players of {self.parent} are in {saved}; leave "
                "--database out, or name where that database has moved to"
            ) from error

    def check_usable(self, address: "Address") -> None:
        """Refuses a wrong database before any work is done."""
        (self.open(address) if self.served else self._checked(address, None)).close()

    def connect(self, address: "Address | None") -> "LiveStore":
        """Opens the database, setting it up on first use, and saves its address."""
        from signalry.store.database import without_password

        if self.served and address is None:
            return self.open()
        if self.served:
            owner, store = self._read_link()[0], self.open(address)
        else:
            owner, store = secrets.token_hex(16), self._checked(address or self._default, None)
            store.claim(owner)
        link = {"id": owner, "url": without_password(address) if address else None}
        write(self._link, json.dumps(_FORMAT.stamp | link, indent=2) + "\n")
        return store

    def serving(self) -> AbstractContextManager[None]:
        """A lock that allows one server at a time, because sessions are held in its memory."""
        return locked(self.path, f"{self.parent} is already being served", mode=0o700)

    def check_not_own(self, out: Path) -> None:
        """Refuses to write an export over people's data."""
        saved = self._read_link()[1] if self.served else None
        is_database = isinstance(saved, Path) and saved.resolve() == out.resolve()
        if is_database or out.resolve().is_relative_to(self.path.resolve()):
            raise SignalryError(f"{out} is where people's games are kept; name another place")

    def _read_link(self) -> tuple[str, "Address"]:
        from signalry.store.database import parse_address

        with reading(self._link, "the address of a database"):
            link = _FORMAT.check(json.loads(self._link.read_bytes()), self._link)
            url = link["url"]
            return str(link["id"]), parse_address(str(url)) if url else self._default

    @staticmethod
    def _checked(address: "Address", owner: str | None) -> "LiveStore":
        from signalry.store import LiveStore

        store = LiveStore(address, create=owner is None)
        try:
            store.check_owner(owner)
        except BaseException:
            store.close()
            raise
        return store
