"""The `sweep` command."""

import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from inspect import signature
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import signalry
from signalry.cli import options
from signalry.cli.analyze import Metrics
from signalry.cli.options import Data, Json, Log, Set
from signalry.cli.tables import UNLIMITED, difference_cell, formatted, new_table, show_table
from signalry.experiments.sweeps.grid import shipped
from signalry.records.analysis import Display
from signalry.records.comparison import p_text
from signalry.records.sweep_results import (
    SUFFIX,
    TOO_FEW,
    Contrast,
    Correlation,
    RowOrTrend,
    SweepResults,
    SweepRow,
    Trend,
    by_condition,
    by_levels,
    described,
    spelled,
)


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
    """Train a grid of runs or studies, and show their means and standard deviations."""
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
        _show(results)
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


def _show(results: SweepResults) -> None:
    from signalry.metrics.builtin import sweep_displays  # SciPy is slow to import

    shown = sweep_displays(results)
    partner = f", with a {results.partner} partner" if results.partner else ""
    _show_wide(f"{results.name}: mean (standard deviation){partner}", results.table, shown)
    for along in dict.fromkeys(trend.along for trend in results.trends):
        tests = [trend for trend in results.trends if trend.along == along]
        _show_wide(f"Spearman's rho (p) against {along}", tests, shown)
    _show_contrasts(results.contrasts, shown)
    _show_correlations(results.correlations, shown)
    entries: list[SweepRow | Trend] = [*results.table, *results.trends]
    for reason in dict.fromkeys(entry.undefined for entry in entries if entry.undefined):
        print(f"- is undefined: {reason}.")
    if any(trend.too_few for trend in results.trends):
        print(f"Where no p is given, {TOO_FEW}.")
    finished = sum(run.status == "finished" for run in results.runs)
    failed = f", and {len(results.failed):,} failed" if results.failed else ""
    print(f"{finished:,} of {len(results.runs):,} have finished{failed}.")


def _show_wide(title: str, rows: Sequence[RowOrTrend], shown: dict[str, Display]) -> None:
    means = isinstance(rows[0], SweepRow)
    names = [name.replace(".", "\n") for name in rows[0].condition]
    headings = {
        r.measure: shown[r.measure].heading if means else shown[r.measure].title for r in rows
    }
    table = new_table(*names, "n", *(text.replace(" ", "\n", 1) for text in headings.values()))
    for condition, own in by_condition(rows):
        first = next(iter(own.values()))
        planned = first.planned if isinstance(first, SweepRow) else first.n
        count = f"{first.n} of {planned}" if first.n < planned else str(first.n)
        cells = (_cell(own[name], shown[name]) if name in own else "-" for name in headings)
        table.add_row(*map(spelled, condition.values()), count, *cells)
    show_table(title, table, width=UNLIMITED)


def _show_contrasts(contrasts: Sequence[Contrast], shown: dict[str, Display]) -> None:
    for own in by_levels(one for one in contrasts if one.interval):
        first = next(iter(own.values()))
        table = new_table("Measure", "Difference [95% interval] (p)", "Sample")
        for measure, one in own.items():
            table.add_row(shown[measure].heading, difference_cell(one, shown[measure]), one.sample)
        show_table(first.title, table, width=UNLIMITED)


def _show_correlations(correlations: Sequence[Correlation], shown: dict[str, Display]) -> None:
    table = new_table("Of", "With", "n", "rho [95% interval]")
    for one in correlations:
        rho = "-" if one.rho is None else f"{one.rho:z.2f}"
        interval = " [{:z.2f}, {:z.2f}]".format(*one.interval) if one.interval else ""
        titles = (shown[name].title if name in shown else name.title() for name in (one.x, one.y))
        table.add_row(*titles, str(len(one.points)), rho + interval)
    if correlations:
        show_table("Spearman's rho over runs", table, width=UNLIMITED)


def _cell(row: SweepRow | Trend, display: Display) -> str:
    if isinstance(row, Trend):
        if row.p is None:
            return "-"
        return f"{row.rho:z.2f} ({'too few' if row.too_few else p_text(row.p)})"
    spread = "" if row.sd is None else f" ({formatted(row.sd, display)})"
    return formatted(row.mean, display) + spread
