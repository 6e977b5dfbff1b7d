"""What every other package builds on. Only `random`, `device` and `tensors` import torch."""

from signalry.core.errors import SignalryError, needing, warn
from signalry.core.files import Format, Location, reading, replacing, write
from signalry.core.progress import progress_bar, showing_progress
from signalry.core.settings import Settings, flatten, merge, nested, parse

__all__ = [
    "Format",
    "Location",
    "Settings",
    "SignalryError",
    "flatten",
    "merge",
    "needing",
    "nested",
    "parse",
    "progress_bar",
    "reading",
    "replacing",
    "showing_progress",
    "warn",
    "write",
]
