"""Both papers in brief: the three games side by side, and a short coupled study."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from signalry.errors import SignalryError
from signalry.studies.config import GAMES
from signalry.studies.folder import RunFolder, StudyFolder
from signalry.studies.runs import Run, train
from signalry.studies.study import Study, learn
from signalry.studies.workspace import Location

STUDY: dict[str, Any] = {
    "schedule": {"first_round": 300, "growth": 100, "held_out_trials": 100, "probe_trials": 200}
}


@dataclass(frozen=True)
class Demo:
    runs: dict[str, Run]
    study: Study


def demo(
    out: Location = "runs/demo", *, overwrite: bool = False, progress: bool = False, **settings: Any
) -> Demo:
    """Makes a folder under `out` for each game and for the study, going on from what is there.

    `settings` are those of the three runs; the study shares their seed.
    """
    if "game" in settings:
        raise SignalryError("the demo plays all three games; leave game out, or use `train`")
    common: dict[str, Any] = {"overwrite": overwrite, "progress": progress}
    runs: dict[str, Run] = {}
    for game in GAMES:
        folder = Path(out) / game
        resume = RunFolder(folder).started and not overwrite
        runs[game] = train(folder, game=game, resume=resume, **common, **settings)
    folder = Path(out) / "study"
    resume = StudyFolder(folder).started and not overwrite
    seed = runs["concept"].config["seed"]
    return Demo(runs, learn(folder, resume=resume, seed=seed, **common, **STUDY))
