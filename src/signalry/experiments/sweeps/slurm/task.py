"""What a task does on its node, and the files through which the sweep follows it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from signalry.core import Format, reading, write
from signalry.core.source import source_hash
from signalry.experiments.sweeps.jobs import Job, attempt

_RUNS, _OUTCOME = Format("slurm runs", 1), Format("slurm outcome", 1)


@dataclass(frozen=True)
class Task:
    folder: Path  # of its array job, which has the same name
    index: int
    id: str
    tests: list[str]

    @property
    def log(self) -> Path:
        return self.folder / f"{self.id}_0_log.out"

    @property
    def reported(self) -> bool:
        return outcome_file(self.folder, self.index).exists()

    def failure(self) -> str | None:
        """From JSON and not from submitit's result, so that the sweep never loads a pickle."""
        with reading(path := outcome_file(self.folder, self.index), "a task's outcome"):
            failure: str | None = _OUTCOME.check(json.loads(path.read_bytes()), path)["failure"]
        return failure


def outcome_file(folder: Path, index: int) -> Path:
    return folder / f"outcome-{index}.json"


def write_runs(folder: Path, jobs: list[Job]) -> None:
    runs = [{"path": str(job.path), "tests": job.further_work} for job in jobs]
    write(folder / "runs.json", json.dumps(_RUNS.stamp | {"runs": runs}, indent=2))


def read_runs(folder: Path) -> list[tuple[Path, list[str]]]:
    """The run and the further tests of each task of an array job."""
    with reading(path := folder / "runs.json", "the runs of a SLURM job"):
        runs = _RUNS.check(json.loads(path.read_bytes()), path)["runs"]
        return [(Path(run["path"]), run["tests"]) for run in runs]


@dataclass(frozen=True)
class Work:
    job: Job
    code: dict[str, str | None]  # hashes of the user's modules, for which the run's folder is named
    outcome: Path

    def __call__(self) -> None:
        print(f"The run is {self.job.path}")
        # A task can wait for days, and imports the user's modules only when it starts.
        if changed := [name for name, was in self.code.items() if source_hash(name) != was]:
            failure: str | None = (
                f"the code of {', '.join(changed)} has changed since the sweep was submitted, or "
                "this node cannot see it"
            )
        else:
            failure = attempt(self.job.model_copy(update={"progress": True}))
        print(f"It failed: {failure}" if failure else "It has finished")
        write(self.outcome, json.dumps(_OUTCOME.stamp | {"failure": failure}))

    def checkpoint(self) -> Any:
        """submitit requeues what this returns. The run's own folder holds all of its state."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
