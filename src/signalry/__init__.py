"""Signalry: communication games, for studying how language arises and is learned.

The names in `__all__` are the public interface. Everything else may change.
"""

from importlib.metadata import version

from signalry.errors import SignalryError
from signalry.studies.demo import demo
from signalry.studies.fetching import fetch
from signalry.studies.runs import Run, train
from signalry.studies.study import Study, learn

__all__ = ["Run", "SignalryError", "Study", "demo", "fetch", "learn", "train"]
__version__ = version("signalry")
