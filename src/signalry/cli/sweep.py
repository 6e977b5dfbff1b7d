"""The `sweep` command."""

import re
import sys
from contextlib import redirect_stdout
from inspect import signature
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import signalry
from signalry.cli import options
from signalry.cli.analyze import Metrics
from signalry.cli.options import Data, Json, Log, Set
from signalry.cli.tables import show_sweep
from signalry.experiments.sweeps.grid import shipped
from signalry.records.sweep_results import SUFFIX, described


def sweep(
    file: Annotated[
        str,
        Argument(metavar="FILE", help=f"The sweep's TOML file, or one of {', '.join(shipped())}."),
    ],
    out: Annotated[Path, Option(help="The folder for runs and tables; sweeps can share it.")],
    data: Data = None,
    seeds: Annotated[
        str | None,
        Option(metavar="N[,N...]", help="Seeds to run, in place of those in the sweep file."),
    ] = None,
    metrics: Metrics = None,
    assignments: Set = None,
    workers: Annotated[
        int | None, Option(help="How many runs to train at once; by default, all that fit.")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Train on the Ray cluster at this address.")
    ] = None,
    slurm: Annotated[
        list[str] | None,
        Option(
            metavar="OPTION=VALUE",
            help="Train on SLURM with this sbatch option, such as time=4:00:00. Repeat for others.",
        ),
    ] = None,
    runs_per_gpu: Annotated[int, Option(help="How many runs share one GPU.")] = 1,
    log: Log = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the results so far; train and write nothing.")
    ] = False,
    json: Json = False,
) -> None:
    """Train a grid of runs or studies, and average over seeds."""
    settings = options.settings(assignments, data=data)
    for name in settings.keys() & signature(signalry.sweep).parameters:
        raise signalry.SignalryError(f"--set {name}: that is not a setting; see --help")
    try:
        with redirect_stdout(sys.stderr):  # Ray and users' metrics may print
            results = signalry.sweep(
                file,
                out,
                seeds=None if seeds is None else _numbers(seeds),
                metrics=metrics,
                workers=workers,
                ray=ray,
                slurm=dict(map(_sbatch_option, slurm)) if slurm else None,
                runs_per_gpu=runs_per_gpu,
                log=log,
                dry_run=dry_run,
                progress=True,
                **settings,
            )
    except KeyboardInterrupt:
        print("Stopped. Run the same command to resume.", file=sys.stderr)
        raise
    if json:
        print(results.model_dump_json(indent=2))
    else:
        show_sweep(results)
        if not dry_run:
            stored = out / (results.name + SUFFIX)
            print(f"The table is {stored.with_suffix('.csv')}; `signalry report` draws {stored}.")
    for run in results.failed:
        print(f"Failed: {described(run.settings)} ({run.path}): {run.error}", file=sys.stderr)
    if results.failed:
        raise Exit(1)


def _sbatch_option(text: str) -> tuple[str, str | bool]:
    name, equals, value = text.partition("=")
    if re.search(r",\s*(time|partition|mem|gpus|account)=|\s--[a-z]", value):
        raise signalry.SignalryError(f"--slurm {text!r:.60}: give each option its own --slurm")
    return name.strip(), value.strip() if equals else True


def _numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise signalry.SignalryError(f"--seeds {text!r:.60} should be like 0,1,2") from None
