"""The rows of a table of Signalry's trials that count as messages of a language."""

from collections import Counter
from itertools import compress
from typing import Any, get_args

from signalry.core import SignalryError
from signalry.formats.columns import Columns
from signalry.formats.refbank import NOT_PLAYED_OUT
from signalry.formats.tables import Table
from signalry.records.trial import ROLES, SIMULATED_PLAYER, Outcome, is_person

_PURPOSES = {
    "excluded": "excluded players",
    "practice": "practice",
    "attention": "attention checks",
    "redacted": "words were removed",
}


def deciding_columns(table: Table) -> list[str]:
    """The columns that `keep_played` needs; none unless the table holds Signalry's trials."""
    if not {"speaker_board", "outcome", "message", "speaker"} <= set(table.columns):
        return []
    return [name for name in ("outcome", "message", "purpose", *ROLES) if name in table.columns]


def keep_played(columns: Columns) -> None:
    """Drops the trials that a study's own figures leave out. The table's notes count those."""
    table, distinct = columns.table, columns.distinct
    has_people = any(is_person(str(name)) for role in ROLES for name in distinct.get(role, ()))
    is_simulated = [str(name).startswith(SIMULATED_PLAYER) for name in distinct["speaker"]]
    simulated = columns.spread("speaker", is_simulated)
    deciding = (name for name in ("outcome", "message", "purpose") if name in distinct)
    why = list(map(_left_out, *(columns.spread(name, distinct[name]) for name in deciding)))
    if has_people:  # simulated partners then only played the seed trials
        pairs = zip(why, simulated, strict=True)
        why = [reason or ("simulated partners" if one else None) for reason, one in pairs]
    reasons = Counter(why)
    counted = reasons.pop(None, 0)
    counts = ", ".join(f"{count:,} ({reason})" for reason, count in reasons.items())
    if not counted:
        raise SignalryError(f"{table.name} has no trial that counts; left out: {counts}")
    if reasons:
        table.notes.append(f"Trials left out: {counts}.")
    kept = [reason is None for reason in why]
    if sent := sum(compress(simulated, kept)):
        table.notes.append(
            f"Simulated partners sent {sent:,} of the {counted:,} messages; --group speaker "
            "measures each speaker alone."
        )
    columns.keep(kept)


def _left_out(outcome: Any, message: Any, purpose: Any = "") -> str | None:
    broken = next((why for name, why in NOT_PLAYED_OUT.items() if name == outcome), None)
    if outcome == "timeout" and is_blank(message):
        broken = "the speaker timed out"
    elif outcome not in get_args(Outcome):  # such as a row of totals in a spreadsheet
        broken = "no trial's outcome"
    return _PURPOSES.get(str(purpose), broken)


def is_blank(cell: Any) -> bool:
    return cell in (None, (), "", "NA", "[]") or cell != cell
