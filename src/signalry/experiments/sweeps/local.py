"""Workers that are processes on this machine.

A `ProcessPoolExecutor` would lose every job when one worker dies, and would run a user's script
again in each process.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock

from signalry.core.processes import import_paths
from signalry.experiments.sweeps.jobs import Job, WorkerLostError


class LocalWorkers:
    def __init__(self, jobs: Sequence[Job], count: int | None, runs_per_gpu: int) -> None:
        gpus = visible_gpus() if any(job.can_use_gpu for job in jobs) else []
        shares = share_out(jobs, count, runs_per_gpu, gpus, usable_cores())
        self._workers = [_Worker(share) for share in shares]
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(shares))

    def submit(self, job: Job) -> Future[str | None]:
        return self._threads.submit(self._run_on_idle_worker, job)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.stop()
        self._threads.shutdown()
        for worker in self._workers:
            worker.clean_up()

    def _run_on_idle_worker(self, job: Job) -> str | None:
        worker = self._idle.get()
        try:
            return worker.attempt(job)
        finally:
            self._idle.put(worker)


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


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def visible_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):  # avoids importing torch where there is no GPU
        return []
    from signalry.core.device import gpu_count

    count, listed = gpu_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else list(map(str, range(count)))


class _Worker:
    """A process that takes one job after another. If it dies, the next job starts another."""

    def __init__(self, share: dict[str, str]) -> None:
        self._environment = os.environ | share | import_paths()
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False
        self._lock = Lock()

    def attempt(self, job: Job) -> str | None:
        process = self._ensure_process()
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(job.model_dump(), default=str).encode() + b"\n")
            process.stdin.flush()
        if answer := process.stdout.readline():
            failure: str | None = json.loads(answer)
            return failure
        self.clean_up()
        raise WorkerLostError(f"exit status {process.returncode}")

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._process:
                self._process.kill()

    def clean_up(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _ensure_process(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._stopped:
                raise WorkerLostError("the sweep was stopped")
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", "-m", "signalry.experiments.sweeps.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._environment,
                start_new_session=True,  # Ctrl-C is for the sweep, which then ends its workers
            )
            return self._process
