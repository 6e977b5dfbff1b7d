"""Workers that are the tasks of an array job on SLURM, submitted through submitit."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cache
from io import StringIO
from math import ceil
from pathlib import Path
from tempfile import mkdtemp
from threading import Event, Thread
from time import monotonic
from typing import Any, NamedTuple

from filelock import FileLock

from signalry.core import Format, SignalryError, needing, reading, write
from signalry.core.code import definition, given, import_paths, importable
from signalry.core.source import source_hash
from signalry.experiments.sweeps.jobs import Job, WorkerLostError, attempt
from signalry.experiments.sweeps.plan import Plan

_RUNS, _OUTCOME = Format("slurm runs", 1), Format("slurm outcome", 1)
LOST = ("BOOT_FAIL", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT")
ENDED = (*LOST, "CANCELLED", "COMPLETED", "DEADLINE")
ARRAY_SIZE = 1000  # what SLURM allows by default
TIME_LIMITS = 20  # requeues, so that a run which never reaches a checkpoint cannot go on for ever
POLL_SECONDS = 30
LAG_SECONDS = 60  # how long NFS may hide a file that another node wrote
LEAST_MINUTES = 5  # a task is requeued up to two and a half minutes before its limit
# The sweep sets these itself, or could not follow a job that had them.
_RESERVED = {
    *("array", "job-name", "output", "error", "open-mode", "signal", "requeue", "no-requeue"),
    *("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-gpu", "clusters"),
    *("wrap", "wait", "parsable", "quiet", "test-only"),
}
_VARIABLES = {"array": "array-inx", "mem": "mem-per-node", "time": "timelimit"}


@dataclass
class Task:
    folder: Path  # of its array job, which has the same name
    index: int
    id: str
    tests: list[str]
    ended: tuple[float, str] | None = None  # when it was seen to have ended, and in which state


def _outcome_file(folder: Path, index: int) -> Path:
    return folder / f"outcome-{index}.json"


def _read(path: Path, kind: Format) -> dict[str, Any]:
    """JSON and not submitit's results, so that the sweep never loads a pickle."""
    with reading(path, f"a file of {kind.name}"):
        return kind.check(json.loads(path.read_bytes()), path)


@dataclass(frozen=True)
class Work:
    """What a task does on its node."""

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


class Entry(NamedTuple):
    id: str
    state: str
    reason: str


def queue() -> dict[tuple[str, int], Entry]:
    """Tasks by their job's name and their index. Ended ones stay listed for some minutes.

    submitit would ask sacct, which needs an accounting database, and cannot list what is waiting.
    """
    command = ["squeue", "--me", "--all", "--array", "--states=all", "--noheader"]
    # A user's own defaults for squeue could hide jobs.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    done = subprocess.run(
        [*command, "--format=%i|%T|%r|%K|%j"],
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
        start_new_session=True,  # Ctrl-C is for the sweep
    )
    if done.returncode:
        raise SignalryError(f"squeue failed: {' '.join(done.stderr.split())}")
    rows = (line.split("|", 4) for line in done.stdout.splitlines() if line.count("|") >= 4)
    return {
        (name, int(index) if index.isdigit() else 0): Entry(id, state, reason)
        for id, state, reason, index, name in rows
    }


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
        # SLURM rewrites % and \ in the path of a log, and a line break would end a directive.
        if re.search(r"[%\\\x00-\x1f]", str(plan.out)):
            raise SignalryError(
                f"SLURM cannot keep logs in {str(plan.out)!r}; name a folder whose path has no %, "
                "backslash or line break"
            )
        if missing := [name for name in ("sbatch", "squeue", "srun") if not shutil.which(name)]:
            raise SignalryError(
                f"--slurm needs {missing[0]}, which is not on the path; run the sweep on a login "
                "node, or leave out --slurm to use this machine"
            )
        self._root, self._name = plan.out / "slurm", re.sub(r"[^A-Za-z0-9]+", "-", plan.name)[:40]
        self._code, self._progress = _module_hashes(plan), progress
        self._tasks: dict[Path, Task] = {}
        self._awaited: dict[Path, tuple[Job, Future[str | None]]] = {}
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
                    f"{_runs(len(found))} found in SLURM job {_job_ids(found.values())}, with "
                    "the options given then."
                )
            new = [job for job in jobs if job.path not in queued]
            for first in range(0, len(new), ARRAY_SIZE):
                self._submit_array(new[first : first + ARRAY_SIZE])

    def _queued(self) -> dict[Path, Task]:
        """The live tasks of any sweep in this folder, by their runs."""
        names, read, found = {path.name for path in self._root.iterdir()}, cache(_read), {}
        for (name, index), entry in queue().items():
            folder = self._root / name
            if name in names and entry.state not in ENDED:
                run = read(folder / "runs.json", _RUNS)["runs"][index]
                if not _outcome_file(folder, index).exists():
                    found[Path(run["path"])] = Task(folder, index, entry.id, run["tests"])
        return found

    def _submit_array(self, jobs: list[Job]) -> None:
        from submitit import SlurmExecutor
        from submitit.core.utils import FailedJobError, environment_variables
        from submitit.helpers import clean_env

        # New and private, so that the only pickles which a task can load are those written here.
        folder = Path(mkdtemp(prefix=f"{self._name}-", dir=self._root))
        runs = [{"path": str(job.path), "tests": job.further_work} for job in jobs]
        write(folder / "runs.json", json.dumps(_RUNS.stamp | {"runs": runs}, indent=2))
        variables = import_paths() | {"OMP_NUM_THREADS": self._parameters["cpus_per_task"]}
        python = ["/usr/bin/env", *(f"{k}={v}" for k, v in variables.items()), sys.executable, "-P"]
        executor = SlurmExecutor(folder, TIME_LIMITS, python=shlex.join(python))
        executor.update_parameters(job_name=folder.name, **self._parameters)
        work = [Work(j, self._code[j.path], _outcome_file(folder, n)) for n, j in enumerate(jobs)]
        kept = kept_variables(self._parameters["additional_parameters"])
        try:
            with clean_env(), environment_variables(**kept), redirect_stderr(StringIO()):
                submitted = executor.submit_array(work)
        except FailedJobError as error:
            shutil.rmtree(folder)
            cause = " ".join(str(error).split())
            raise SignalryError(f"SLURM refused the job; check --slurm. {cause}") from None
        for index, (job, one) in enumerate(zip(jobs, submitted, strict=True)):
            self._tasks[job.path] = Task(folder, index, one.job_id, job.further_work)
        ids = _job_ids(self._tasks[job.path] for job in jobs)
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
        log = task.folder / f"{task.id}_0_log.out"
        if (outcome := _outcome_file(task.folder, task.index)).exists():
            if failure := _read(outcome, _OUTCOME)["failure"]:
                self._settle(job.path).set_result(f"{failure}; its log is {log}")
            elif set(job.further_work) <= set(task.tests):
                self._settle(job.path).set_result(None)
            else:  # it was another sweep's task, and this one has further tests
                del self._tasks[job.path]
        elif entry and entry.state not in ENDED:
            task.ended = None
            if entry.state == "PENDING" and entry.reason != "None":
                self._say(f"SLURM job {_job_ids([task])} has runs waiting: {entry.reason}")
        else:  # a task that is cancelled before it starts can leave the list at once
            since, state = task.ended = task.ended or (monotonic(), entry.state if entry else "")
            why = f"SLURM task {task.id} {f'ended as {state}' if state else 'has left the queue'}"
            logged = f"; its log is {log}" if log.exists() else ""
            if state in LOST:
                why += logged or " and left no log; do all nodes share --out?"
                self._settle(job.path).set_exception(WorkerLostError(why))
            elif monotonic() - since >= LAG_SECONDS:
                self._settle(job.path).set_result(why + logged)

    def _settle(self, path: Path) -> Future[str | None]:
        self._tasks.pop(path, None)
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


def _job_ids(tasks: Iterable[Task]) -> str:
    return " ".join(dict.fromkeys(task.id.partition("_")[0] for task in tasks))


def _runs(count: int) -> str:
    return "1 run was" if count == 1 else f"{count:,} runs were"


def parameters(options: Mapping[str, Any], threads: int) -> dict[str, Any]:
    """For `SlurmExecutor.update_parameters`. sbatch itself judges the options that pass here."""
    if not isinstance(options, Mapping):
        raise SignalryError("slurm should be a dict of sbatch's options, like {'time': '4:00:00'}")
    given = dict(_checked(str(name), value) for name, value in options.items())
    if "time" not in given:
        raise SignalryError("--slurm needs a time limit for each run, like --slurm time=4:00:00")
    cores = str(given.pop("cpus-per-task", threads))
    if not re.fullmatch(r"[1-9][0-9]{0,5}", cores):
        raise SignalryError(f"--slurm cpus-per-task={cores:.60}: it should be a number of cores")
    return {
        "time": minutes(str(given.pop("time"))),
        "cpus_per_task": int(cores),
        "srun_args": [f"--cpus-per-task={cores}"],  # which some releases of srun do not inherit
        "wckey": None,  # submitit's own would be refused where keys are enforced
        "stderr_to_stdout": True,
        "additional_parameters": given | {"requeue": True},
    }


def kept_variables(options: Iterable[str]) -> dict[str, str]:
    """Those of SLURM's variables that sbatch should see.

    A user's defaults would win over the script, so they stay only where it gives no option. Others
    describe the allocation of a sweep that is itself inside a job, and would mislead srun.
    """
    names = (_VARIABLES.get(name, name) for name in (*options, *_RESERVED, "time"))
    overridden = {"SBATCH_" + name.upper().replace("-", "_") for name in names}
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("SBATCH_", "SLURM_CONF", "SLURM_JWT", "SUBMITIT_PREEMPT_SIGNAL"))
        and name not in overridden
    }


def minutes(time: str) -> int:
    """Reads sbatch's M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if found := re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,7}(?::[0-9]{1,4}){0,2})", time):
        parts = list(map(int, found[2].split(":")))
        units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
        seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
        if (total := int(found[1] or 0) * 24 * 60 + ceil(seconds / 60)) >= LEAST_MINUTES:
            return total
    raise SignalryError(
        f"--slurm time={time:.60}: it should be at least {LEAST_MINUTES} minutes, written as "
        "MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS"
    )


def _checked(written: str, value: Any) -> tuple[str, str | bool]:
    name = written.removeprefix("--").replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
        raise SignalryError(
            f"--slurm {written!r:.60} should be the long name of an sbatch option and its value, "
            "like partition=gpu"
        )
    if any(reserved.startswith(name) for reserved in _RESERVED):  # sbatch takes abbreviations
        raise SignalryError(
            f"--slurm {name}: a sweep cannot take this option, as it names and follows its own "
            "job, with one task for each run; leave it out"
        )
    if value is True:
        return name, True
    if value is False or not isinstance(value, str | int | float | Path):
        raise SignalryError(f"--slurm {name} = {value!r:.60}: give text, a number or True")
    if not re.fullmatch(r"[^\x00-\x1f]{1,1000}", str(value)):
        raise SignalryError(
            f"--slurm {name}: its value should be one line of 1 to 1,000 characters"
        )
    return name, str(value).replace("\\", "\\\\")  # sbatch reads escapes even between quotes
