"""The rows of a table of Signalry's trials that count as messages of a language."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, get_args

from signalry.core import SignalryError
from signalry.formats.refbank import NOT_PLAYED_OUT
from signalry.formats.tables import Gap, Table
from signalry.formats.tables.table import Chunk
from signalry.records.trial import ROLES, SIMULATED_PLAYER, Outcome, is_person

_DECIDING = ("purpose", "outcome", "message", "speaker")
_PURPOSES = {
    "excluded": "excluded players",
    "practice": "practice",
    "attention": "attention checks",
    "redacted": "words were removed",
}


def holds_trials(table: Table) -> bool:
    return {"speaker_board", "outcome", "message", "speaker"} <= set(table.columns)


def played(table: Table) -> Table:
    """Without the trials that a study's own figures leave out. Its notes count those."""
    deciding = [name for name in _DECIDING if name in table.columns]

    def chunks(columns: Sequence[str]) -> Iterator[Chunk]:
        wanted = list(dict.fromkeys([*columns, *deciding]))
        reasons: Counter[str | None] = Counter()
        simulated, people = 0, _has_people(table)
        for places, cells in table.chunks(wanted):
            own = {name: cells[wanted.index(name)] for name in deciding}
            purposes = own.get("purpose", [""] * len(places))
            why = list(map(_left_out, purposes, own["outcome"], own["message"]))
            if people:  # simulated partners then only played the seed trials
                stand_ins = (str(name).startswith(SIMULATED_PLAYER) for name in own["speaker"])
                pairs = zip(why, stand_ins, strict=True)
                why = [reason or ("simulated partners" if one else None) for reason, one in pairs]
            reasons.update(why)
            kept = [reason is None for reason in why]
            speakers = compress(own["speaker"], kept)
            simulated += sum(str(name).startswith(SIMULATED_PLAYER) for name in speakers)
            chosen = (cells[wanted.index(name)] for name in columns)
            yield Chunk(list(compress(places, kept)), [list(compress(c, kept)) for c in chosen])
        counted = reasons.pop(None, 0)
        counts = ", ".join(f"{count:,} ({reason})" for reason, count in reasons.items())
        if reasons and not counted:
            raise SignalryError(f"{table.name} has no trial that counts; left out: {counts}")
        if reasons:
            table.notes.append(f"Trials left out: {counts}.")
        if simulated:
            table.notes.append(
                f"Simulated partners sent {simulated:,} of the {counted:,} messages; --group "
                "speaker measures each speaker alone."
            )

    return replace(table, chunks=chunks)


def _has_people(table: Table) -> bool:
    seats = table.chunks([role for role in ROLES if role in table.columns])
    return any(is_person(str(name)) for _, cells in seats for own in cells for name in set(own))


def _left_out(purpose: Any, outcome: Any, message: Any) -> str | None:
    broken = next((why for name, why in NOT_PLAYED_OUT.items() if name == outcome), None)
    if outcome == "timeout" and is_blank(message):
        broken = "the speaker timed out"
    elif outcome not in get_args(Outcome):  # such as a row of totals in a spreadsheet
        broken = "no trial's outcome"
    return _PURPOSES.get(str(purpose), broken)


def is_blank(cell: Any) -> bool:
    return cell is None or isinstance(cell, Gap) or str(cell) in ("", "NA", "[]")
