"""Where a database is: a SQLite file, or a PostgreSQL server."""

from pathlib import Path

import sqlalchemy as sa

from signalry.core import SignalryError

Address = Path | sa.URL

_SECRETS = ("password", "sslpassword")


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
