"""The tables, as the latest migrations leave them.

Simulated trials are stored in a study's folder. People's trials have a separate database, so that
the two are never mixed and a study can be shared without its participants' data.
"""

import re
from typing import NamedTuple

import sqlalchemy as sa

_UNSTORABLE = re.compile(r"[\\\x00\ud800-\udfff]")
_ESCAPED = re.compile(r"\\u([0-9a-f]{4})")


class AnyText(sa.TypeDecorator[str]):
    """Text with escapes for what databases refuse (NUL, surrogates) and for the backslash."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and _UNSTORABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)


class Schema(NamedTuple):
    name: str  # of its folder of migrations
    revision: str
    # Not Alembic's usual name, so that another program's revision is never taken for ours.
    version_table: str
    tables: sa.MetaData


BATCHED = Schema("batches", "0001", "signalry_version", sa.MetaData())
LIVE = Schema("live", "0002", "signalry_live_version", sa.MetaData())

BATCHES = sa.Table(
    "batches",
    BATCHED.tables,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", AnyText, nullable=False),
    sa.UniqueConstraint("name", name="batches_name_key"),
)

TRIALS = sa.Table(
    "trials",
    BATCHED.tables,
    sa.Column("batch_id", sa.Integer, sa.ForeignKey("batches.id"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("system", AnyText),
    sa.Column("round", sa.Integer),
    sa.Column("role", AnyText),
    sa.Column("purpose", AnyText),
    # The other fields as JSON, kept as text: JSON columns refuse infinite log-probabilities.
    sa.Column("details", AnyText, nullable=False),
    sa.Index("trials_by_system", "system", "round"),
)

# One row: the id of the study or run that this database belongs to.
OWNER = sa.Table("owner", LIVE.tables, sa.Column("id", sa.Text, primary_key=True))

ROUNDS = sa.Table(
    "rounds",
    LIVE.tables,
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("details", sa.Text, nullable=False),
)

PLAYERS = sa.Table(
    "players",
    LIVE.tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("participant", AnyText),  # the only place where a platform's id is kept
    sa.Column("excluded", sa.Boolean, nullable=False, default=False),
    sa.Column("details", sa.Text, nullable=False),
    sa.UniqueConstraint("participant", name="players_participant_key"),
)

# A hash for each word that a model must no longer say, because it came from a deleted person.
WITHHELD = sa.Table(
    "withheld_words",
    LIVE.tables,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False),
)

LIVE_TRIALS = sa.Table(
    "live_trials",
    LIVE.tables,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("speaker", sa.Text, sa.ForeignKey("players.id", ondelete="CASCADE")),
    sa.Column("listener", sa.Text, sa.ForeignKey("players.id", ondelete="CASCADE")),
    sa.Column("system", sa.Text),
    sa.Column("round", sa.Integer, nullable=False),
    sa.Column("role", sa.Text),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text),  # null while the trial is open
    sa.Column("credit", sa.Double, nullable=False),
    sa.Column("details", sa.Text, nullable=False),
    sa.UniqueConstraint("id", name="live_trials_id_key"),
)
