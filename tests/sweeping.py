"""Small sweeps, and runs that stop at a known step."""

import os
import time
from concurrent.futures import Future
from contextlib import contextmanager, suppress

import tomli_w

import signalry
from signalry.experiments.sweeps.jobs import attempt
from support import TINY, stopped_at_step_3


def sweep_file(folder, name="grid", *, settings=TINY, **content):
    path = folder / f"{name}.toml"
    path.write_text(tomli_w.dumps({"settings": settings} | content))
    return path


def folders(file, out):
    return [out / run.path for run in signalry.sweep(file, out, dry_run=True).runs]


def row(results, measure, **condition):
    [found] = [r for r in results.table if (r.measure, r.condition) == (measure, condition)]
    return found


class InThisProcess:
    """Workers that spare each test the start of a process that loads torch."""

    def __init__(self, *_):
        pass

    def submit(self, job):
        future = Future()
        future.set_result(attempt(job))
        return future

    def close(self):
        pass


def break_off(folder, **settings):
    """Leaves a run whose last checkpoint is at step 2."""
    with stopped_at_step_3():
        signalry.train(folder, **TINY | settings)


def set_trap(folder):
    """Whoever resumes this run reads its checkpoint from a pipe, and stays there."""
    (folder / "last.safetensors").rename(folder / "aside")
    os.mkfifo(folder / "last.safetensors")


@contextmanager
def trapped(folder, running):
    """Waits for a worker to reach the trap, and holds it there. The next one passes."""
    trap, pipe = folder / "last.safetensors", None
    while pipe is None:
        assert running(), "the sweep ended before it reached the run"
        time.sleep(0.1)
        with suppress(OSError):  # until there is a reader
            pipe = os.open(trap, os.O_WRONLY | os.O_NONBLOCK)
    with os.fdopen(pipe, "wb"):
        (folder / "aside").replace(trap)
        yield
