"""Workers that are processes on this machine.

Each has an executor of its own, so that it has its own GPU, and its death loses only its own job.
The executors are loky's, because the standard one would run a user's script again in each process.
"""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import Pipe
from queue import SimpleQueue
from threading import Thread
from typing import Any

from signalry.core.code import import_paths
from signalry.experiments.sweeps.jobs import Job, WorkerLostError, attempt

_ENVIRONMENT = {
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # or loky takes a worker's loaded data for a leak
    "PYTHONSAFEPATH": "1",  # or a file in the current folder could hide a library
}


class LocalWorkers:
    def __init__(self, jobs: Sequence[Job], count: int | None, runs_per_gpu: int) -> None:
        from loky import cpu_count

        gpus = visible_gpus() if any(job.can_use_gpu for job in jobs) else []
        self._shares = share_out(jobs, count, runs_per_gpu, gpus, cpu_count())
        _allow_many_files()
        # Nothing is sent here. The workers see it close, however this process ends.
        self._watched, self._lifeline = Pipe(duplex=False)
        slots = range(len(self._shares))
        with _environment(_ENVIRONMENT):  # for the helpers that loky starts with the first job
            self._executors = [self._executor(slot) for slot in slots]
            self._executors[0].submit(int)
        self._idle: SimpleQueue[int] = SimpleQueue()
        for slot in slots:
            self._idle.put(slot)
        self._threads = ThreadPoolExecutor(len(slots))

    def submit(self, job: Job) -> Future[str | None]:
        return self._threads.submit(self._run_in_idle_slot, job)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for executor in self._executors:
            executor.shutdown(kill_workers=True)
        self._lifeline.close()
        self._threads.shutdown()
        self._watched.close()

    def _executor(self, slot: int) -> Any:
        """Its process starts with its first job."""
        from loky import ProcessPoolExecutor

        environment = self._shares[slot] | import_paths() | _ENVIRONMENT
        return ProcessPoolExecutor(1, initializer=_initializer(self._watched), env=environment)

    def _run_in_idle_slot(self, job: Job) -> str | None:
        slot = self._idle.get()
        try:
            failure: str | None = self._executors[slot].submit(attempt, job).result()
        except SystemExit as error:  # from a user's code, and it must not end the sweep
            failure = f"it called sys.exit({error.code!r})"
        except BrokenExecutor as error:
            self._executors[slot] = self._executor(slot)
            status = str(error).partition("{")[2].partition("}")[0]  # such as SIGKILL(-9)
            raise WorkerLostError(status or "an unknown exit status") from error
        finally:
            self._idle.put(slot)
        return failure


def _initializer(lifeline: Any) -> Callable[[], None]:
    """Its functions are nested, so that a worker runs them before its slow import of Signalry."""

    def end_with_the_sweep() -> None:
        try:
            lifeline.poll(None)
        finally:
            os._exit(0)  # a run survives this at any moment

    def initialize() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the sweep, which ends it
        os.dup2(2, 1)  # standard output is for the sweep's results
        sys.stdout = sys.stderr
        sys.path[:] = os.environ["PYTHONPATH"].split(os.pathsep)  # loky misses a notebook's %cd
        del os.environ["PYTHONSAFEPATH"]  # which is not for programs that a user's code starts
        Thread(target=end_with_the_sweep, daemon=True).start()

    return initialize


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _allow_many_files() -> None:
    """An executor keeps 7 pipes open, and the usual limit of 1,024 is too few for a large node."""
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def share_out(
    jobs: Sequence[Job], count: int | None, runs_per_gpu: int, gpus: Sequence[str], cores: int
) -> list[dict[str, str]]:
    """For each worker, the environment variables that give it its part of the machine."""
    threads = max(job.threads or cores for job in jobs)
    count = min(len(jobs), count or len(gpus) * runs_per_gpu or max(1, cores // threads))
    share = {"OMP_NUM_THREADS": str(min(threads, max(1, cores // count)))}
    if not gpus:
        return [share] * count
    return [share | {"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} for n in range(count)]


def visible_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):  # avoids importing torch where there is no GPU
        return []
    from signalry.core.device import gpu_count

    count, listed = gpu_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else list(map(str, range(count)))
