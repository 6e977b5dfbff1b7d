"""Opening a database, bringing its schema up to date, and explaining its faults."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from signalry.errors import SignalryError
from signalry.store.schema import REVISION

# Not Alembic's usual name, so that another program's revision is never taken for ours.
VERSION_TABLE = "signalry_version"
MIGRATIONS = Path(__file__).with_name("migrations")
LOCK_WAIT = 30  # seconds

_DAMAGED = "it is damaged or cut short; restore it from a copy"
_FOREIGN = "it is not a Signalry database; name another file"
_EXPLANATIONS = {
    "SQLITE_BUSY": "another program keeps it locked; close that program and try again",
    "SQLITE_CORRUPT": _DAMAGED,
    "SQLITE_FULL": "the disk is full; free some space. What was stored before is intact",
    "SQLITE_IOERR_WRITE": "the disk is full or failing. What was stored before is intact",
    "SQLITE_NOTADB": _FOREIGN,
}


class Database:
    """All that is particular to SQLite is in this class."""

    def __init__(self, path: Path, *, create: bool) -> None:
        self._path = path
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path.absolute())),
            # The driver's own transactions leave out changes of schema, so we begin them.
            connect_args={"isolation_level": None, "timeout": LOCK_WAIT},
        )
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield connection
        except sa.exc.DBAPIError as error:
            code = getattr(error.orig, "sqlite_errorname", "")
            cause = _EXPLANATIONS.get(code) or str(error.orig).partition("\n")[0]
            raise self.fault(cause) from error

    def fault(self, cause: str) -> SignalryError:
        return SignalryError(f"cannot use {self._path} to keep trials: {cause}")

    def _open(self, create: bool) -> None:
        try:
            if create:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            elif not self._path.exists():
                raise SignalryError(f"{self._path} is missing; it should be a database of trials")
        except OSError as error:
            raise self.fault(str(error.strerror)) from error
        with self.transaction() as connection:
            revision = self._revision(connection)
            # SQLite notices lost pages, but reads the lost end of a page as zeros.
            page = connection.exec_driver_sql("PRAGMA page_size").scalar_one()
            if self._path.stat().st_size % page:
                raise self.fault(_DAMAGED)
        if revision is None and not create:
            raise self.fault("it is empty; restore it from a copy")
        if revision != REVISION:
            with self.transaction(writing=True) as connection:
                # Asked again, since another process may have been first to the lock.
                _upgrade(connection, self._revision(connection))

    def _revision(self, connection: sa.Connection) -> str | None:
        """None for an empty database."""
        tables = sa.inspect(connection).get_table_names()
        if not tables:
            return None
        if VERSION_TABLE not in tables:
            raise self.fault(_FOREIGN)
        revision = str(connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")))
        if not (len(revision) == len(REVISION) and revision.isdecimal() and int(revision)):
            raise self.fault(f"its schema {revision!r:.40} is unknown here; upgrade Signalry")
        if revision > REVISION:
            raise self.fault(
                f"a newer Signalry wrote it (schema {revision}, and this one reads up to "
                f"{REVISION}); upgrade Signalry"
            )
        return revision


def _upgrade(connection: sa.Connection, current: str | None) -> None:
    # Alembic is slow to import, and most openings have nothing to migrate.
    from alembic.migration import MigrationContext
    from alembic.operations import Operations
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(MIGRATIONS, version_locations=[MIGRATIONS])
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    with Operations.context(context):
        for script in reversed(list(scripts.iterate_revisions("head", current))):
            script.module.upgrade()
    context.stamp(scripts, "head")
