"""Where a database is, opening it, bringing its schema up to date, and explaining its errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from signalry.core import SignalryError, needing
from signalry.store.schema import Schema

Address = Path | sa.URL

_SECRETS = ("password", "sslpassword")
T = TypeVar("T")
_Query: TypeAlias = "sa.Select[*tuple[Any, ...]]"

MIGRATIONS = Path(__file__).with_name("migrations")
LOCK_WAIT = 30  # seconds
CONNECT_WAIT = 10
PAGE = 1000  # rows

_DAMAGED = "it is damaged or cut short; restore it from a copy"
_FOREIGN = "it is not a Signalry database; name a new or empty one"
_EXPLANATIONS = {
    "SQLITE_BUSY": "another program keeps it locked; close that program and try again",
    "SQLITE_CORRUPT": _DAMAGED,
    "SQLITE_FULL": "the disk is full; free some space. What was stored before is intact",
    "SQLITE_IOERR_WRITE": "the disk is full or failing. What was stored before is intact",
    "SQLITE_NOTADB": _FOREIGN,
}


def parse_address(text: str) -> Address:
    # The text is never quoted back, since it may hold a password.
    error = SignalryError(
        "the database should be a URL like postgresql://USER@HOST/NAME or sqlite:///FILE; "
        "in a password, write @ as %40"
    )
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise error from None
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return Path(str(url.database)).expanduser().absolute()
    known = url.drivername in ("postgres", "postgresql", "postgresql+psycopg")
    if not known or not url.database or "@" in (url.host or ""):
        raise error
    return url.set(drivername="postgresql")


def without_password(address: Address) -> str:
    """The address as a URL that is safe to store and show."""
    if isinstance(address, Path):
        return sa.URL.create("sqlite", database=str(address)).render_as_string()
    return address._replace(password=None).difference_update_query(_SECRETS).render_as_string()


def password(address: Address) -> str | None:
    if isinstance(address, Path):
        return None
    return address.password or next(iter(address.normalized_query.get("password", ())), None)


class Database:
    """The base of both stores. It hides the differences between SQLite and PostgreSQL."""

    def __init__(self, address: Address, schema: Schema, *, create: bool) -> None:
        self._schema = schema
        self._file = address if isinstance(address, Path) else None
        self._name = str(self._file or without_password(address))
        self._engine = _sqlite(address) if isinstance(address, Path) else _postgresql(address)
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[sa.Connection]:
        with self._connection() as connection:
            if self._file:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield connection

    def _read(self, query: _Query, parse: Callable[[Any], T]) -> list[T]:
        """What `parse` makes of each row."""
        with self.transaction() as connection, connection.execute(query) as rows, self._parsing():
            return list(map(parse, rows))

    def _pages(
        self, query: _Query, parse: Callable[[Any], T], *key: sa.Column[int]
    ) -> Iterator[list[T]]:
        """Like `_read`, in the order of `key`, which is added to each row.

        Each page has its own transaction, so a slow reader holds up no writer.
        """
        page = query = query.add_columns(*key).order_by(None).order_by(*key).limit(PAGE)
        while rows := self._read(page, tuple):
            with self._parsing():
                parsed = list(map(parse, rows))
            yield parsed
            page = query.where(sa.tuple_(*key) > rows[-1][-len(key) :])

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError) as error:
            raise self._error("a record is damaged; restore it from a copy") from error

    def _upsert(self, table: sa.Table, key: str, changing: tuple[str, ...]) -> sa.Insert:
        """Inserts rows, or updates the `changing` columns of those whose `key` is there."""
        insert = sqlite.insert(table) if self._file else postgresql.insert(table)
        changes = {column: insert.excluded[column] for column in changing}
        return insert.on_conflict_do_update(index_elements=[key], set_=changes)

    def _error(self, cause: str) -> SignalryError:
        return SignalryError(f"cannot use {self._name} to keep trials: {cause}")

    def _sqlite_pragma(self, pragma: str) -> None:
        if self._file:
            with self._connection() as connection:
                connection.exec_driver_sql(f"PRAGMA {pragma}").all()

    @contextmanager
    def _connection(self, **options: Any) -> Iterator[sa.Connection]:
        try:
            with (
                self._engine.connect() as connection,
                connection.execution_options(**options).begin(),
            ):
                yield connection
        except sa.exc.DBAPIError as error:
            code = getattr(error.orig, "sqlite_errorname", "")
            cause = _EXPLANATIONS.get(code) or str(error.orig).partition("\n")[0]
            if "password" in cause:
                cause += "; give the password in PGPASSWORD or ~/.pgpass"
            if "used by a view" in cause:
                cause += "; drop your view, run this again, and then create the view anew"
            raise self._error(cause) from error

    def _open(self, create: bool) -> None:
        try:
            if self._file and create:
                self._file.parent.mkdir(parents=True, exist_ok=True)
            elif self._file and not self._file.exists():
                raise SignalryError(f"{self._file} is missing; it should be a database of trials")
        except OSError as error:
            raise self._error(str(error.strerror)) from error
        with self.transaction() as connection:
            revision = self._revision(connection)
            if self._file:
                # SQLite notices lost pages, but reads the lost end of a page as zeros.
                page = connection.exec_driver_sql("PRAGMA page_size").scalar_one()
                if self._file.stat().st_size % page:
                    raise self._error(_DAMAGED)
        if revision is None and not create:
            raise self._error("it is empty; restore it from a copy")
        if revision != self._schema.revision:
            with self.transaction(writing=True) as connection:
                if not self._file:
                    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('signalry'))")
                # Read again, because another process may have migrated while this one waited.
                _upgrade(connection, self._schema, self._revision(connection))

    def _revision(self, connection: sa.Connection) -> str | None:
        """The version of the stored schema, or None if the database is empty."""
        tables = sa.inspect(connection).get_table_names()
        latest, version_table = self._schema.revision, self._schema.version_table
        if not tables:
            return None
        if version_table not in tables:
            raise self._error(_FOREIGN)
        revision = str(connection.scalar(sa.text(f"SELECT version_num FROM {version_table}")))
        if not (len(revision) == len(latest) and revision.isdecimal() and int(revision)):
            raise self._error(f"its schema {revision!r:.40} is unknown here; upgrade Signalry")
        if revision > latest:
            raise self._error(
                f"a newer Signalry wrote it (schema {revision}, and this one reads up to "
                f"{latest}); upgrade Signalry"
            )
        return revision


def _sqlite(path: Path) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path.absolute())),
        # The driver's own transactions leave out changes of schema, so we begin them.
        connect_args={"isolation_level": None, "timeout": LOCK_WAIT},
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = FULL"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql(url: sa.URL) -> sa.Engine:
    with needing("postgres", "A PostgreSQL database"):
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": CONNECT_WAIT, "client_encoding": "utf8"},
            pool_pre_ping=True,
            hide_parameters=True,
        )


def _upgrade(connection: sa.Connection, schema: Schema, current: str | None) -> None:
    # Alembic is slow to import, and most openings have nothing to migrate.
    from alembic.migration import MigrationContext
    from alembic.operations import Operations
    from alembic.script import ScriptDirectory

    folder = MIGRATIONS / schema.name
    scripts = ScriptDirectory(folder, version_locations=[folder])
    context = MigrationContext.configure(connection, opts={"version_table": schema.version_table})
    with Operations.context(context):
        for script in reversed(list(scripts.iterate_revisions("head", current))):
            script.module.upgrade()
    context.stamp(scripts, "head")
