"""Rounds, players and their trials."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table("owner", sa.Column("id", sa.Text, primary_key=True))
    op.create_table(
        "rounds",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("details", sa.Text, nullable=False),
    )
    op.create_table(
        "players",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("participant", sa.Text),
        sa.Column("excluded", sa.Boolean, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
        sa.UniqueConstraint("participant", name="players_participant_key"),
    )
    op.create_table(
        "live_trials",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("speaker", sa.Text, sa.ForeignKey("players.id", ondelete="CASCADE")),
        sa.Column("listener", sa.Text, sa.ForeignKey("players.id", ondelete="CASCADE")),
        sa.Column("system", sa.Text),
        sa.Column("round", sa.Integer, nullable=False),
        sa.Column("role", sa.Text),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("credit", sa.Double, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
        sa.UniqueConstraint("id", name="live_trials_id_key"),
    )
