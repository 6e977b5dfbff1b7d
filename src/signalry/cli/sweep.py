"""The `sweep` command."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

import signalry
from signalry.cli import options
from signalry.cli.options import Data, Json, Log, Set
from signalry.cli.tables import figure, new_table, percent, show_table
from signalry.experiments.sweeps.grid import shipped
from signalry.records.sweep_results import (
    SUFFIX,
    Entry,
    Row,
    SweepResults,
    Trend,
    by_condition,
    described,
    heading,
    is_accuracy,
    spelled,
)

Count = int | None


def sweep(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help=f"A TOML grid, or one of {', '.join(shipped())}.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for runs and tables; sweeps can share it.")],
    data: Data = None,
    seeds: Annotated[str | None, typer.Option(metavar="N[,N...]", help="Not the file's.")] = None,
    assignments: Set = None,
    workers: Annotated[Count, typer.Option(help="Runs at once; as many as fit if unset.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A Ray cluster.")] = None,
    runs_per_gpu: Annotated[int, typer.Option(help="Runs that share a GPU.")] = 1,
    log: Log = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what is there.")] = False,
    json: Json = False,
) -> None:
    """Carry out a grid of runs or studies, and give their means and spread."""
    settings = options.settings(assignments, data=data)
    for name in settings.keys() & {"file", "seeds", "workers", "ray", "runs_per_gpu", "dry_run"}:
        raise signalry.SignalryError(f"--set {name}: that is not a setting; see --help")
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its news of lost nodes
            results = signalry.sweep(
                file,
                out,
                seeds=None if seeds is None else _numbers(seeds),
                workers=workers,
                ray=ray,
                runs_per_gpu=runs_per_gpu,
                log=log,
                dry_run=dry_run,
                progress=True,
                **settings,
            )
    except KeyboardInterrupt:
        print("Stopped. The same command goes on.", file=sys.stderr)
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
        raise typer.Exit(1)


def _numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise signalry.SignalryError(f"--seeds {text!r:.60} should be like 0,1,2") from None


def _show(results: SweepResults) -> None:
    partner = f", with a {results.partner} partner" if results.partner else ""
    _show_whole(f"{results.name}: mean (standard deviation){partner}", _wide(results.table, _mean))
    for along in dict.fromkeys(trend.along for trend in results.trends):
        tests = [trend for trend in results.trends if trend.along == along]
        _show_whole(f"Spearman's rho (p) against {along}", _wide(tests, _test))
    entries: list[Row | Trend] = [*results.table, *results.trends]
    for reason in dict.fromkeys(entry.undefined for entry in entries if entry.undefined):
        print(f"- is undefined: {reason}.")
    finished = sum(run.status == "finished" for run in results.runs)
    failed = f", and {len(results.failed):,} failed" if results.failed else ""
    print(f"{finished:,} of {len(results.runs):,} have finished{failed}.")


def _wide(rows: Sequence[Entry], cell: Callable[[Entry], str]) -> Table:
    measures = list(dict.fromkeys(row.measure for row in rows))
    names = [name.replace(".", "\n") for name in rows[0].condition]
    headings = [heading(name, percent=cell is _mean).replace(" ", "\n", 1) for name in measures]
    table = new_table(*names, "n", *headings)
    for condition, own in by_condition(rows):
        first = next(iter(own.values()))
        short = f" of {first.planned}" if isinstance(first, Row) and first.n < first.planned else ""
        cells = (cell(own[name]) if name in own else "-" for name in measures)
        table.add_row(*map(spelled, condition.values()), f"{first.n}{short}", *cells)
    return table


def _mean(row: Row) -> str:
    shown = percent if is_accuracy(row.measure) else figure
    return shown(row.mean) + ("" if row.sd is None else f" ({shown(row.sd)})")


def _test(trend: Trend) -> str:
    return "-" if trend.rho is None else f"{trend.rho:z.2f} ({trend.p:.2g})"


def _show_whole(title: str, table: Table) -> None:
    # Wider than any table: rich would otherwise cut figures short to fit the terminal.
    show_table(title, table, width=10_000)
