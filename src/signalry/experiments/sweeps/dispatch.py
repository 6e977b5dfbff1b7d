"""Sends a sweep's unfinished runs to workers, and retries a run whose worker dies."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue

from signalry.core import SignalryError, progress_bar
from signalry.experiments.sweeps.jobs import Job, WorkerLostError, Workers
from signalry.experiments.sweeps.plan import Plan

ATTEMPTS = 3  # so that a run which kills its worker cannot go on for ever


def jobs_for(plan: Plan, log: str | None) -> list[Job]:
    """Orders the jobs by seed, so that an interrupted sweep has runs of every condition."""
    waiting = [cell for cell in plan.cells if cell.asked_for and not cell.done]
    return [
        Job(
            command=plan.command,
            path=cell.path,
            settings=cell.config.model_dump(),
            tests={test.name: test.arguments for test in cell.tests if test.name},
            student=(own.folder.path, own.config.model_dump()) if (own := cell.student) else None,
            log=log,
        )
        for cell in sorted(waiting, key=lambda cell: (cell.config.seed, cell.config.split_seed))
    ]


def carry_out(plan: Plan, jobs: Sequence[Job], workers: Workers) -> dict[Path, str]:
    """Runs the jobs. Returns the error message of each one that failed, by its folder."""
    cells = {cell.path: cell for cell in plan.cells}
    failures = {}
    skipped = len(cells) - len(jobs)
    with progress_bar("sweep", len(cells), done=skipped) as bar:

        def warn(job: Job, why: str) -> None:
            bar.note(f"{cells[job.path].title} lost its worker ({why}), and goes on with another")

        for done, (job, failure) in enumerate(_outcomes(jobs, workers, warn), skipped + 1):
            if failure:
                failures[job.path] = failure
            bar.reach(done)
            bar.note(cells[job.path].title + (f" failed: {failure}" if failure else ""))
    return failures


def check(plan: Plan, jobs: Sequence[Job], workers: Workers) -> None:
    """Loads the data and models of every condition, so that bad settings fail early."""
    cells = {cell.path: cell for cell in plan.cells}
    chosen = {repr(cells[job.path].condition): job for job in jobs}
    dry_runs = [job.model_copy(update={"check_only": True}) for job in chosen.values()]
    with progress_bar("check", len(dry_runs), transient=True) as bar:
        for done, (job, failure) in enumerate(_outcomes(dry_runs, workers), 1):
            if failure:
                raise SignalryError(f"{cells[job.path].title}: {failure}")
            bar.reach(done)


def _outcomes(
    jobs: Sequence[Job], workers: Workers, warn: Callable[[Job, str], None] = lambda *_: None
) -> Iterator[tuple[Job, str | None]]:
    ended: SimpleQueue[tuple[Job, Future[str | None]]] = SimpleQueue()
    attempts: Counter[Path] = Counter()

    def submit(job: Job) -> None:
        attempts[job.path] += 1
        workers.submit(job).add_done_callback(lambda future: ended.put((job, future)))

    for job in jobs:
        submit(job)
    left = len(jobs)
    while left:
        job, future = ended.get()
        try:
            failure = future.result()
        except WorkerLostError as loss:
            if attempts[job.path] < ATTEMPTS:
                warn(job, str(loss))
                submit(job)
                continue
            failure = f"its worker died {ATTEMPTS} times ({loss}); memory may have run out"
        left -= 1
        yield job, failure
