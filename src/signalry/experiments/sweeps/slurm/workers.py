"""Submits a sweep's runs, unless they are in the queue already, and waits for their outcomes."""

import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import redirect_stderr
from functools import cache
from io import StringIO
from pathlib import Path
from tempfile import mkdtemp
from threading import Event, Thread
from time import monotonic
from typing import Any

from filelock import FileLock

from signalry.core import SignalryError, needing
from signalry.core.code import definition, given, importable
from signalry.core.processes import import_paths
from signalry.core.source import source_hash
from signalry.experiments.sweeps.jobs import Job, WorkerLostError
from signalry.experiments.sweeps.plan import Plan
from signalry.experiments.sweeps.slurm.options import check_folder, kept_variables, parameters
from signalry.experiments.sweeps.slurm.queue import ENDED, LOST, Entry, queue
from signalry.experiments.sweeps.slurm.task import Task, Work, outcome_file, read_runs, write_runs

ARRAY_SIZE = 1000  # what SLURM allows by default
TIME_LIMITS = 20  # requeues, so that a run which never reaches a checkpoint cannot go on for ever
POLL_SECONDS = 30
LAG_SECONDS = 60  # how long NFS may hide a file that another node wrote


class SlurmWorkers:
    """Its tasks outlive it. The queue says which of them are alive, so no record can go stale."""

    def __init__(
        self,
        jobs: Sequence[Job],
        plan: Plan,
        options: Mapping[str, Any],
        at_once: int | None,
        *,
        progress: bool,
    ) -> None:
        with needing("slurm", "--slurm"):
            import submitit  # noqa: F401
        self._parameters = parameters(options, max(job.threads or 1 for job in jobs))
        self._parameters["array_parallelism"] = at_once or ARRAY_SIZE
        check_folder(plan.out)
        if missing := [name for name in ("sbatch", "squeue", "srun") if not shutil.which(name)]:
            raise SignalryError(
                f"--slurm needs {missing[0]}, which is not on the path; run the sweep on a login "
                "node, or leave out --slurm to use this machine"
            )
        self._root, self._name = plan.out / "slurm", re.sub(r"[^A-Za-z0-9]+", "-", plan.name)[:40]
        self._code, self._progress = _module_hashes(plan), progress
        self._tasks: dict[Path, Task] = {}
        self._awaited: dict[Path, tuple[Job, Future[str | None]]] = {}
        self._ended: dict[Path, tuple[float, str]] = {}
        self._said: set[str] = set()
        self._start(jobs)
        self._closed = Event()
        Thread(target=self._watch, daemon=True).start()

    def submit(self, job: Job) -> Future[str | None]:
        future: Future[str | None] = Future()
        self._awaited[job.path] = job, future
        return future

    def close(self) -> None:
        """Leaves the tasks in the queue, as a dropped connection would."""
        self._closed.set()
        if left := list(self._tasks.values()):
            self._say(f"The runs go on in SLURM's queue; `scancel {_job_ids(left)}` stops them.")

    def _start(self, jobs: Sequence[Job]) -> None:
        self._root.mkdir(parents=True, exist_ok=True)
        with FileLock(self._root / ".lock"):  # or two sweeps could both miss a run in the queue
            queued = self._queued()
            if found := {job.path: queued[job.path] for job in jobs if job.path in queued}:
                self._tasks |= found
                self._say(
                    f"{_runs(len(found))} found in SLURM job {_job_ids([*found.values()])}, with "
                    "the options given then."
                )
            new = [job for job in jobs if job.path not in queued]
            for first in range(0, len(new), ARRAY_SIZE):
                self._submit_array(new[first : first + ARRAY_SIZE])

    def _queued(self) -> dict[Path, Task]:
        """The live tasks of any sweep in this folder, by their runs."""
        names, runs_in, found = {path.name for path in self._root.iterdir()}, cache(read_runs), {}
        for (name, index), entry in queue().items():
            if name in names and entry.state not in ENDED:
                path, tests = runs_in(self._root / name)[index]
                if not (task := Task(self._root / name, index, entry.id, tests)).reported:
                    found[path] = task
        return found

    def _submit_array(self, jobs: list[Job]) -> None:
        from submitit import SlurmExecutor
        from submitit.core.utils import FailedJobError, environment_variables
        from submitit.helpers import clean_env

        # New and private, so that the only pickles which a task can load are those written here.
        folder = Path(mkdtemp(prefix=f"{self._name}-", dir=self._root))
        write_runs(folder, jobs)
        variables = import_paths() | {"OMP_NUM_THREADS": self._parameters["cpus_per_task"]}
        python = ["/usr/bin/env", *(f"{k}={v}" for k, v in variables.items()), sys.executable, "-P"]
        executor = SlurmExecutor(folder, TIME_LIMITS, python=shlex.join(python))
        executor.update_parameters(job_name=folder.name, **self._parameters)
        work = [Work(j, self._code[j.path], outcome_file(folder, n)) for n, j in enumerate(jobs)]
        kept = kept_variables(self._parameters["additional_parameters"])
        try:
            with clean_env(), environment_variables(**kept), redirect_stderr(StringIO()):
                submitted = executor.submit_array(work)
        except FailedJobError as error:
            shutil.rmtree(folder)
            cause = " ".join(str(error).split())
            raise SignalryError(f"SLURM refused the job; check --slurm. {cause}") from None
        tasks = {
            job.path: Task(folder, index, one.job_id, job.further_work)
            for index, (job, one) in enumerate(zip(jobs, submitted, strict=True))
        }
        self._tasks |= tasks
        ids = _job_ids([*tasks.values()])
        self._say(f"{_runs(len(jobs))} submitted as SLURM job {ids}, with logs in {folder}")

    def _watch(self) -> None:
        pause = min(1, POLL_SECONDS)
        while not self._closed.wait(pause):
            pause = min(2 * pause, POLL_SECONDS)
            try:
                self._poll()
            except Exception as error:  # or the sweep would wait for this thread for ever
                for path in list(self._awaited):
                    self._settle(path).set_exception(error)

    def _poll(self) -> None:
        try:
            entries = queue()
        except SignalryError as error:  # controllers are often too busy to answer
            self._say(f"Still waiting, although {error}")
            return
        for path, (job, _) in list(self._awaited.items()):
            if task := self._tasks.get(path):
                self._follow(job, task, entries.get((task.folder.name, task.index)))
        again = [job for job, _ in list(self._awaited.values()) if job.path not in self._tasks]
        if again and not self._closed.is_set():
            try:
                self._start(again)
            except SignalryError as error:
                for job in again:
                    if job.path not in self._tasks:
                        self._settle(job.path).set_result(str(error))

    def _follow(self, job: Job, task: Task, entry: Entry | None) -> None:
        if task.reported:
            if failure := task.failure():
                self._settle(job.path).set_result(f"{failure}; its log is {task.log}")
            elif set(job.further_work) <= set(task.tests):
                self._settle(job.path).set_result(None)
            else:  # it was another sweep's task, and this one has further tests
                del self._tasks[job.path]
        elif entry and entry.state not in ENDED:
            self._ended.pop(job.path, None)
            if entry.state == "PENDING" and entry.reason != "None":
                self._say(f"SLURM job {_job_ids([task])} has runs waiting: {entry.reason}")
        else:
            seen = monotonic(), entry.state if entry else ""
            since, state = self._ended.setdefault(job.path, seen)
            if state in LOST or monotonic() - since >= LAG_SECONDS:
                self._end_unreported(job, task, state)

    def _end_unreported(self, job: Job, task: Task, state: str) -> None:
        # A task that is cancelled before it starts can leave the list at once.
        why = f"SLURM task {task.id} " + (f"ended as {state}" if state else "has left the queue")
        if task.log.exists():
            why += f"; its log is {task.log}"
        elif state in LOST:
            why += " and left no log; do all nodes share --out?"
        if state in LOST:
            self._settle(job.path).set_exception(WorkerLostError(why))
        else:
            self._settle(job.path).set_result(why)

    def _settle(self, path: Path) -> Future[str | None]:
        self._tasks.pop(path, None)
        self._ended.pop(path, None)
        return self._awaited.pop(path)[1]

    def _say(self, text: str) -> None:
        if self._progress and text not in self._said:
            self._said.add(text)
            print(text, file=sys.stderr)


def _module_hashes(plan: Plan) -> dict[Path, dict[str, str | None]]:
    """For each run, the hashes of the code that its node will import and not be sent."""
    hash_of = cache(source_hash)
    return {
        cell.path: {
            name: hash_of(name)
            for name in cell.config.own_code()
            if name not in given or importable(definition(given[name]))
        }
        for cell in plan.cells
    }


def _job_ids(tasks: Sequence[Task]) -> str:
    return " ".join(dict.fromkeys(task.id.partition("_")[0] for task in tasks))


def _runs(count: int) -> str:
    return "1 run was" if count == 1 else f"{count:,} runs were"
