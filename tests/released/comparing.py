"""Whether all that was given once is still given."""

import dataclasses
import json
import math

# Other CPUs round differently.
TOLERANCE = 1e-4
_WORDING = ("undefined", "fault", "error")
_LOCAL = ("data", "source", "notes")


def plain(value):
    """As JSON has it, without the paths of data and the wording of reasons."""
    return json.loads(json.dumps(value, default=_fields), object_hook=_unworded)


def _fields(record):
    return dataclasses.asdict(record) if dataclasses.is_dataclass(record) else record.model_dump()


def _unworded(table):
    for key in table.keys() & _WORDING:
        reason = table[key]
        table[key] = dict.fromkeys(reason, True) if isinstance(reason, dict) else bool(reason)
    return {key: value for key, value in table.items() if key not in _LOCAL}


def lost(was, now, where=""):
    """Each place where `now` lacks what `was` has, or differs. It may have more keys."""
    if isinstance(was, dict) and isinstance(now, dict):
        gone = [f"{where}/{key} is gone" for key in was if key not in now]
        kept = [key for key in was if key in now]
        return gone + [line for key in kept for line in lost(was[key], now[key], f"{where}/{key}")]
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        return [line for n, one in enumerate(was) for line in lost(one, now[n], f"{where}/{n}")]
    if isinstance(was, float) and isinstance(now, int | float):
        same = math.isclose(was, now, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 10)
    else:
        same = was == now
    return [] if same else [f"{where} was {was!r:.200} and is {now!r:.200}"]
