"""The folders of runs and of studies."""

from signalry.experiments.folders.base import C, ExperimentFolder, Work
from signalry.experiments.folders.paths import check_not_stored, stored_player
from signalry.experiments.folders.run import RunFolder, figures_of
from signalry.experiments.folders.study import StudyFolder

__all__ = [
    "C",
    "ExperimentFolder",
    "RunFolder",
    "StudyFolder",
    "Work",
    "check_not_stored",
    "figures_of",
    "stored_player",
]
