"""What recruiting, paying and forgetting players need."""

import json
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_FINISHED = sa.text("SELECT details FROM live_trials WHERE outcome IS NOT NULL")


def upgrade() -> None:
    op.create_table(
        "withheld_words",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("hash", sa.Text, nullable=False),
    )
    _count_for_pay(op.get_bind())


def _count_for_pay(connection: sa.Connection) -> None:
    """Works out from the trials what the server now counts as a player goes."""
    counts: dict[str, dict[str, float]] = defaultdict(
        lambda: {"answered": 0, "missed": 0, "cut_short": 0, "successes": 0, "last_active": 0}
    )
    for details in connection.scalars(_FINISHED.execution_options(yield_per=1000)):
        trial = json.loads(details)
        # `since` is when the trial's last turn began.
        ended = trial["since"] + trial.get("pick_seconds", trial.get("message_seconds", 0))
        for role, move in (("speaker", "message"), ("listener", "picks")):
            if role in trial:
                own = counts[trial[role]]
                own["last_active"] = max(own["last_active"], ended)
                if trial["purpose"] not in ("practice", "attention"):
                    had_turn = role == "speaker" or "message" in trial
                    parted = trial["outcome"] == "left" and "system" not in trial
                    own["answered"] += bool(trial.get(move))
                    own["missed"] += had_turn and not (trial.get(move) or parted)
                    own["cut_short"] += trial["outcome"] == "left"
                    own["successes"] += trial["outcome"] == "success"
    for name, details in connection.execute(sa.text("SELECT id, details FROM players")).all():
        if name in counts:
            counted = json.dumps(json.loads(details) | counts[name], separators=(",", ":"))
            update = sa.text("UPDATE players SET details = :details WHERE id = :id")
            connection.execute(update, {"details": counted, "id": name})
