"""Makes a sweep's tidy table from the results and messages that its runs have stored."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from signalry.core import SignalryError
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.stored_metrics import (
    RUN_MEASURES,
    RUN_METRICS,
    STUDY_MEASURES,
    run_figures,
    study_figures,
)
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.sweeps.contrasts import contrasts
from signalry.experiments.sweeps.correlations import correlations
from signalry.experiments.sweeps.curves import curves
from signalry.experiments.sweeps.fresh_student import student_figures
from signalry.experiments.sweeps.plan import Plan, SweepCell
from signalry.experiments.sweeps.trends import trends
from signalry.metrics.metric import Measured, Metric, displays
from signalry.records.sweep_results import Condition, Seeds, SweepResults, SweepRow, SweepRun


def stored_measures(plan: Plan) -> Sequence[str]:
    return STUDY_MEASURES if plan.command == "learn" else RUN_MEASURES


def tabulate(plan: Plan, failures: Mapping[Path, str], metrics: Sequence[Metric]) -> SweepResults:
    errors = dict(failures)
    groups: dict[str, tuple[Condition, dict[Seeds, Measured | None]]] = {}
    own_tests = []
    for cell in plan.cells:
        seeds = cell.config.seed, cell.config.split_seed
        try:
            observed = list(_observe(cell, metrics, read=True))
        except SignalryError as damage:
            errors.setdefault(cell.path, str(damage))
            observed = list(_observe(cell, metrics, read=False))
        for test, (_, figures) in zip(cell.tests, observed, strict=False):
            own_tests += [(cell, figures.values)] if figures and not test.name else []
        for labels, figures in observed:
            condition = cell.condition | labels
            groups.setdefault(repr(condition), (condition, {}))[1][seeds] = figures
    table = [
        row for group in groups.values() for row in _rows(*group, stored_measures(plan), metrics)
    ]
    return SweepResults(
        name=plan.name,
        command=plan.command,
        settings=plan.settings,
        partner=_partner(plan),
        table=table,
        trends=trends(table, list(plan.cells[0].condition)),
        contrasts=contrasts(table, plan.dimensions + [["system"]] * (plan.command == "learn")),
        curves=curves(plan.cells),
        correlations=correlations(own_tests),
        runs=[_status(cell, plan.out, errors.get(cell.path)) for cell in plan.cells],
        displays=displays(metrics),
    )


def _partner(plan: Plan) -> str | None:
    """If any of the studies heard recorded people, the whole table says so."""
    studies = [cell.config for cell in plan.cells if isinstance(cell.config, StudyConfig)]
    recorded = [study for study in studies if study.recorded]
    return (recorded or studies)[0].partner_label if studies else None


def _observe(
    cell: SweepCell, metrics: Sequence[Metric], *, read: bool
) -> Iterator[tuple[Condition, Measured | None]]:
    """Everything that the cell should have a result for, and that result if it is there."""
    if not isinstance(config := cell.config, StudyConfig):
        folder = RunFolder(cell.path)
        for test in cell.tests:
            stored = read and folder.evaluation(test.name).exists()
            figures = run_figures(folder, test.name, [*RUN_METRICS, *metrics]) if stored else None
            if figures and not test.name and cell.student and cell.student.folder.finished:
                figures.values.update(student_figures(cell.student.folder))
            yield test.labels, figures
        return
    found = study_figures(StudyFolder(cell.path), metrics) if read and cell.folder.finished else {}
    for system in config.deployed(config.rounds):
        for round in range(1, config.rounds + 1):
            if system in config.deployed(round):
                yield {"system": system, "round": round}, found.get((system, round))


def _rows(
    condition: Condition,
    runs: Mapping[Seeds, Measured | None],
    stored: Sequence[str],
    metrics: Sequence[Metric],
) -> Iterator[SweepRow]:
    finished = {seeds: run for seeds, run in runs.items() if run}
    columns: dict[str, dict[Seeds, float | None]] = {name: {} for name in stored}
    for seeds, run in finished.items():
        for measure, value in run.values.items():
            columns.setdefault(measure, {})[seeds] = value
    # Those of the messages come last, and have a row even if no run has finished.
    for metric in [*(m for m in RUN_METRICS if m.name in stored), *metrics]:
        columns[metric.name] = columns.pop(metric.name, {})
    for measure, column in columns.items():
        values = list(column.values())
        # One undefined figure leaves the mean undefined, so that no run is silently left out.
        known = [] if None in values else [value for value in values if value is not None]
        reasons = (run.undefined[measure] for run in finished.values() if measure in run.undefined)
        yield SweepRow(
            condition=condition,
            measure=measure,
            n=len(values),
            planned=len(runs),
            mean=fmean(known) if known else None,
            sd=stdev(known) if len(known) > 1 else None,
            values=values,
            seeds=list(column),
            undefined=None if known else next(reasons, "no run has finished"),
        )


def _status(cell: SweepCell, out: Path, error: str | None) -> SweepRun:
    return SweepRun(
        path=cell.path.relative_to(out).as_posix(),
        settings=cell.settings,
        status="failed" if error else "finished" if cell.done else "unfinished",
        error=error,
    )
