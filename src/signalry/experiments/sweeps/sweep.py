"""The `sweep` function. Only its workers import torch."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from signalry.core import Location, SignalryError, reading, showing_progress
from signalry.core.files import locked
from signalry.core.settings import python_number
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.sweeps.cluster import RayWorkers
from signalry.experiments.sweeps.dispatch import carry_out, check, jobs_for
from signalry.experiments.sweeps.grid import find, read_grid
from signalry.experiments.sweeps.local import LocalWorkers
from signalry.experiments.sweeps.plan import make_plan
from signalry.experiments.sweeps.slurm.workers import SlurmWorkers
from signalry.experiments.tracking import check_tracker
from signalry.records.sweep_results import SUFFIX, SweepResults, write_sweep

MAX_WORKERS = 1024


def sweep(
    file: Location,
    out: Location,
    *,
    seeds: Iterable[int] | None = None,
    metrics: Iterable[Any] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    slurm: Mapping[str, Any] | None = None,
    runs_per_gpu: int = 1,
    log: str | None = None,
    dry_run: bool = False,
    progress: bool = False,
    **settings: Any,
) -> SweepResults:
    """Runs the grid in `file`, or the shipped sweep of that name, in the folder `out`.

    Runs that any sweep has finished there are kept, and unfinished ones resume. A run that fails
    does not raise: it is in the result's `failed`, and counts against `planned` in the table.

    `seeds` and `settings` replace the file's. `metrics`, as in `analyze`, are added to the file's;
    they are computed from stored messages, so adding one retrains nothing. The work is done by
    `workers` processes here, on the cluster whose address is `ray`, or by a SLURM array job with
    the sbatch options in `slurm`, like `{"partition": "gpu", "time": "4:00:00", "gpus": 1}`. That
    job goes on if this call is interrupted. With `dry_run`, nothing is run or written.
    """
    from signalry.experiments.stored_metrics import FURTHER_MEASURES
    from signalry.experiments.sweeps.table import stored_measures, tabulate  # slow to import
    from signalry.metrics.loading import load_metrics

    workers, runs_per_gpu, slurm, settings = python_number((workers, runs_per_gpu, slurm, settings))
    seeds = list(seeds) if isinstance(seeds, Iterable) else seeds
    for name, count in (("workers", workers), ("runs_per_gpu", runs_per_gpu)):
        if count is not None and not 1 <= count <= MAX_WORKERS:
            raise SignalryError(f"{name} = {count}: it should be from 1 to {MAX_WORKERS:,}")
    if ray is not None and workers:
        raise SignalryError("--workers is for this machine; with --ray, the cluster's size decides")
    if slurm is not None and ray is not None:
        raise SignalryError("--slurm and --ray are two kinds of cluster; choose one")
    if slurm is not None and runs_per_gpu > 1:
        raise SignalryError("--runs-per-gpu is not for --slurm, where each run has its own task")
    check_tracker(log)
    plan = make_plan(file, _checked(Path(out)), seeds, settings)
    shown = [*stored_measures(plan), *FURTHER_MEASURES]
    added = load_metrics(read_grid(find(file), seeds).metrics, metrics, shown=shown)
    if dry_run:
        return tabulate(plan, {}, added)
    failures = {}
    if jobs := jobs_for(plan, log):
        pool: LocalWorkers | RayWorkers | SlurmWorkers
        if slurm is not None:
            pool = SlurmWorkers(jobs, plan, slurm, workers, progress=progress)
        elif ray is not None:
            pool = RayWorkers(jobs, ray, runs_per_gpu, plan.out)
        else:
            pool = LocalWorkers(jobs, workers, runs_per_gpu)
        with showing_progress(progress), closing(pool):
            if slurm is None:  # there, it would mean waiting in the queue twice
                check(plan, jobs, pool)
            failures = carry_out(plan, jobs, pool)
    results = tabulate(plan, failures, added)
    with locked(plan.out):  # or the table and its CSV could be from two sweeps
        write_sweep(plan.out / (plan.name + SUFFIX), results)
    return results


def _checked(out: Path) -> Path:
    with reading(out, "a folder for a sweep"):
        if not next(path for path in (out, *out.absolute().parents) if path.exists()).is_dir():
            raise SignalryError(f"a file is in the way of the folder {out}; name another")
        for folder in (RunFolder(out), StudyFolder(out)):
            if folder.exists:
                raise SignalryError(f"{out} holds a {folder.format.name}; name another folder")
        return out.resolve()
