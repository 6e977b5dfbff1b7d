"""Small sweeps, and runs that stop at a known step."""

from concurrent.futures import Future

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
