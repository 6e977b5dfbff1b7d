"""Makes a sweep's tidy table from the results and messages that its runs have stored."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from signalry.core import SignalryError, flatten
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.stored_metrics import of_round, of_run, unavailable
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.sweeps.plan import Plan, SweepCell
from signalry.experiments.sweeps.trends import trends
from signalry.metrics.metric import Measured, Metric, displays
from signalry.records.study_results import SIMULATED
from signalry.records.sweep_results import Condition, SweepResults, SweepRow, SweepRun

# A run also has a topsim for each distance between its world's concepts.
_RUN_MEASURES = ("accuracy.seen", "accuracy.unseen", "accuracy.all", "entropy", "ami")
_STUDY_MEASURES = (
    "comprehension",
    "generation",
    "fresh_comprehension",
    "held_out_comprehension",
    "held_out_generation",
    "length",
    "vocabulary",
    "new_words",
    "snd",
)
_BY_PICTURE = {"comprehension_by_picture", "generation_by_picture"}  # in games of sets


def stored_measures(plan: Plan) -> Sequence[str]:
    return _STUDY_MEASURES if plan.command == "learn" else _RUN_MEASURES


def tabulate(plan: Plan, failures: Mapping[Path, str], metrics: Sequence[Metric]) -> SweepResults:
    errors = dict(failures)
    groups: dict[str, tuple[Condition, list[Measured | None]]] = {}
    for cell in plan.cells:
        try:
            observed = list(_observe(cell, metrics, read=True))
        except SignalryError as damage:
            errors.setdefault(cell.path, str(damage))
            observed = list(_observe(cell, metrics, read=False))
        for labels, figures in observed:
            condition = cell.condition | labels
            groups.setdefault(repr(condition), (condition, []))[1].append(figures)
    table = [
        row for group in groups.values() for row in _rows(*group, stored_measures(plan), metrics)
    ]
    return SweepResults(
        name=plan.name,
        command=plan.command,
        settings=plan.settings,
        partner=SIMULATED if plan.command == "learn" else None,
        table=table,
        trends=trends(table, list(plan.cells[0].condition)),
        runs=[_status(cell, plan.out, errors.get(cell.path)) for cell in plan.cells],
        displays=displays(metrics),
    )


def _observe(
    cell: SweepCell, metrics: Sequence[Metric], *, read: bool
) -> Iterator[tuple[Condition, Measured | None]]:
    """Everything that the cell should have a result for, and that result if it is there."""
    if not isinstance(config := cell.config, StudyConfig):
        folder = RunFolder(cell.path)
        for test in cell.tests:
            if not (read and folder.evaluation(test.name).exists()):
                yield test.labels, None
                continue
            result = folder.read_evaluation(test.name)
            values = flatten(result.model_dump(include={"accuracy", "entropy", "ami", "topsim"}))
            if test.name:
                added = unavailable(metrics, "further evaluations do not store their messages")
            else:
                added = of_run(cell.path, metrics)
            yield test.labels, Measured(values | added.values, result.undefined | added.undefined)
        return
    found = {}
    if read and cell.folder.finished:
        for system, results in StudyFolder(cell.path).results().systems.items():
            for row in results.rounds:
                values = {name: getattr(row, name) for name in _STUDY_MEASURES}
                values |= row.model_dump(include=_BY_PICTURE, exclude_none=True)
                added = of_round(cell.path, system, row.round, metrics)
                found[system, row.round] = Measured(
                    values | added.values, row.undefined | added.undefined
                )
    for system in config.deployed(config.rounds):
        for round in range(1, config.rounds + 1):
            if system in config.deployed(round):
                yield {"system": system, "round": round}, found.get((system, round))


def _rows(
    condition: Condition,
    runs: Sequence[Measured | None],
    stored: Sequence[str],
    metrics: Sequence[Metric],
) -> Iterator[SweepRow]:
    finished = [run for run in runs if run]
    columns: dict[str, list[float | None]] = defaultdict(list, {name: [] for name in stored})
    for run in finished:
        for measure, value in run.values.items():
            columns[measure].append(value)
    for metric in metrics:  # these come last, and have a row even if no run has finished
        columns[metric.name] = columns.pop(metric.name, [])
    for measure, values in columns.items():
        # One undefined figure leaves the mean undefined, so that no run is silently left out.
        known = [] if None in values else [value for value in values if value is not None]
        reasons = (run.undefined[measure] for run in finished if measure in run.undefined)
        yield SweepRow(
            condition=condition,
            measure=measure,
            n=len(values),
            planned=len(runs),
            mean=fmean(known) if known else None,
            sd=stdev(known) if len(known) > 1 else None,
            values=values,
            undefined=None if known else next(reasons, "no run has finished"),
        )


def _status(cell: SweepCell, out: Path, error: str | None) -> SweepRun:
    return SweepRun(
        path=cell.path.relative_to(out).as_posix(),
        settings=cell.settings,
        status="failed" if error else "finished" if cell.done else "unfinished",
        error=error,
    )
