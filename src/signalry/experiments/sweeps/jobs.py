"""What a worker does with one cell of a sweep, on this machine or another."""

import traceback
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock
from pydantic import BaseModel

from signalry.core import SignalryError
from signalry.experiments.config import Config
from signalry.experiments.folder import RunFolder, StudyFolder
from signalry.experiments.runs.run import config_for_test, train
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.studies.study import learn
from signalry.records.sweep_results import Command


class Job(BaseModel):
    command: Command
    path: Path
    settings: dict[str, Any]
    tests: dict[str, dict[str, Any]]
    log: str | None
    overwrite: bool = False
    rehearsal: bool = False
    """Only load its data and models, so that bad input shows before anything is trained."""

    @property
    def threads(self) -> int | None:
        threads: int | None = self.settings.get("threads")
        return threads

    @property
    def can_use_gpu(self) -> bool:
        return bool(
            self.settings.get("device") != "cpu" and self.settings.get("agent") != "compact"
        )


class WorkerLostError(Exception):
    """The process or machine that had a job is gone."""


class Workers(Protocol):
    def submit(self, job: Job) -> Future[str | None]:
        """The future of `attempt(job)`, which may raise `WorkerLostError`."""


def attempt(job: Job) -> str | None:
    """Why the job failed, if it did."""
    try:
        (_rehearse if job.rehearsal else _carry_out)(job)
    except (SignalryError, OSError) as error:
        return str(error)
    except Exception as error:  # one run's fault must not end the others
        traceback.print_exc()
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None


def _carry_out(job: Job) -> None:
    job.path.mkdir(parents=True, exist_ok=True)
    # Waits for another sweep that has this run, or for a worker that is not yet quite dead.
    with FileLock(job.path / ".sweep.lock"):
        common: dict[str, Any] = {"overwrite": job.overwrite, "log": job.log, **job.settings}
        if job.command == "learn":
            learn(job.path, resume=StudyFolder(job.path).started and not job.overwrite, **common)
            return
        folder = RunFolder(job.path)
        run = train(job.path, resume=folder.started and not job.overwrite, **common)
        for name, arguments in job.tests.items():
            if not folder.evaluation(name).exists():
                result = run.evaluate(device=job.settings["device"], **arguments)
                folder.write_evaluation(name, arguments, result)


def _rehearse(job: Job) -> None:
    if job.command == "learn":
        from signalry.experiments.studies.rounds import Rounds

        Rounds(StudyFolder(job.path), StudyConfig(**job.settings))
        return
    from signalry.experiments.runs.build import assemble
    from signalry.experiments.runs.training import Training

    config = Config(**job.settings)
    Training(RunFolder(job.path), config)
    for arguments in job.tests.values():
        changes = {key: value for key, value in arguments.items() if key != "checkpoint"}
        arena = assemble(config_for_test(config, **changes)).arena("test", config.seed)
        next(arena.play(range(1)))
