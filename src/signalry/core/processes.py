"""Hands users' code to a process that Signalry starts."""

import os
import pickle
import sys
from pathlib import Path

import cloudpickle

from signalry.core.code import given
from signalry.core.errors import SignalryError


def import_paths() -> dict[str, str]:
    """The environment in which it finds the same modules as this process."""
    return {"PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path)}


def pack(settings: object) -> bytes:
    """The objects from Python calls that these settings name, which no import would find."""
    own = {name: one for name, one in given.items() if repr(name) in repr(settings)}
    try:
        return bytes(cloudpickle.dumps(own))
    except (TypeError, pickle.PicklingError) as error:
        raise SignalryError(
            f"{', '.join(own)} cannot be sent to another process ({error}); put it in a module"
        ) from error


def unpack(packed: bytes) -> None:
    """Only ever takes what Signalry packed for this process, and never a user's file."""
    given.update(pickle.loads(packed))
