"""Signalry: communication games, for studying how language arises and is learned.

The names in `__all__`, here, in `signalry.metrics` and in `signalry.custom`, are the public
interface. Everything else may change.
"""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from signalry.errors import SignalryError
from signalry.report.build import report
from signalry.server.serving import serve
from signalry.studies.analysis import analyze
from signalry.studies.demo import demo
from signalry.studies.fetching import fetch
from signalry.studies.live.calls import advance, deploy, export, forget
from signalry.studies.runs import Run, train
from signalry.studies.study import Study, learn
from signalry.studies.sweeps.sweep import sweep

__all__ = [
    "Run",
    "SignalryError",
    "Study",
    "advance",
    "analyze",
    "demo",
    "deploy",
    "export",
    "fetch",
    "forget",
    "learn",
    "report",
    "serve",
    "sweep",
    "train",
]
__version__ = version("signalry")


def __getattr__(name: str) -> ModuleType:
    if name != "metrics":  # which loads SciPy, so only on demand
        raise AttributeError(f"module 'signalry' has no attribute {name!r}")
    return import_module("signalry.metrics")
