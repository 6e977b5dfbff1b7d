"""The tables, as the latest migration leaves them."""

import re

import sqlalchemy as sa

REVISION = "0001"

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


METADATA = sa.MetaData()

BATCHES = sa.Table(
    "batches",
    METADATA,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", AnyText, nullable=False),
    sa.UniqueConstraint("name", name="batches_name_key"),
)

TRIALS = sa.Table(
    "trials",
    METADATA,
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
