"""Batches of trials."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "batches",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.UniqueConstraint("name", name="batches_name_key"),
    )
    op.create_table(
        "trials",
        sa.Column("batch_id", sa.Integer, sa.ForeignKey("batches.id"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("system", sa.Text),
        sa.Column("round", sa.Integer),
        sa.Column("role", sa.Text),
        sa.Column("purpose", sa.Text),
        sa.Column("details", sa.Text, nullable=False),
    )
    op.create_index("trials_by_system", "trials", ["system", "round"])
