"""Signalry: communication games, for studying how language arises and is learned.

The names in `__all__`, here, in `signalry.metrics` and in `signalry.custom`, are the public
interface. Everything else may change.
"""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from signalry.core import SignalryError
from signalry.experiments.analyze import analyze
from signalry.experiments.demo import demo
from signalry.experiments.fetching import fetch
from signalry.experiments.runs.run import Run, train
from signalry.experiments.studies.study import Study, learn
from signalry.experiments.sweeps.sweep import sweep
from signalry.live.calls import advance, deploy, export, forget
from signalry.live.serving import serve
from signalry.report.build import report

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
