"""A sweep's tidy table, from whatever its folders hold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from signalry.core import SignalryError, flatten
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.sweeps.plan import Cell, Plan
from signalry.experiments.sweeps.trends import trends
from signalry.records.evaluation import Evaluation
from signalry.records.study_results import SIMULATED
from signalry.records.sweep_results import Condition, Member, Row, SweepResults

# Of a run, whose world adds a topsim for each of its distances; and of a study.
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


class _Figures(NamedTuple):
    values: dict[str, float | None]
    undefined: dict[str, str]


def tabulate(plan: Plan, failures: Mapping[Path, str]) -> SweepResults:
    errors = dict(failures)
    groups: dict[str, tuple[Condition, list[_Figures | None]]] = {}
    for cell in plan.cells:
        try:
            observed = list(_observe(cell, read=True))
        except SignalryError as damage:
            errors.setdefault(cell.path, str(damage))
            observed = list(_observe(cell, read=False))
        for labels, figures in observed:
            condition = cell.condition | labels
            groups.setdefault(repr(condition), (condition, []))[1].append(figures)
    studies = plan.command == "learn"
    measures = _STUDY_MEASURES if studies else _RUN_MEASURES
    table = [row for group in groups.values() for row in _rows(*group, measures)]
    return SweepResults(
        name=plan.name,
        command=plan.command,
        settings=plan.settings,
        partner=SIMULATED if studies else None,
        table=table,
        trends=trends(table, list(plan.cells[0].condition)),
        runs=[_member(cell, plan.out, errors.get(cell.path)) for cell in plan.cells],
    )


def _observe(cell: Cell, *, read: bool) -> Iterator[tuple[Condition, _Figures | None]]:
    """Everything that the cell should have a result for, and that result if it is there."""
    if not isinstance(config := cell.config, StudyConfig):
        folder = RunFolder(cell.path)
        for test in cell.tests:
            there = read and folder.evaluation(test.name).exists()
            yield test.labels, _figures(folder.read_evaluation(test.name)) if there else None
        return
    found = {}
    if read and cell.folder.finished:
        for system, results in StudyFolder(cell.path).results().systems.items():
            for row in results.rounds:
                values = {name: getattr(row, name) for name in _STUDY_MEASURES}
                found[system, row.round] = _Figures(values, row.undefined)
    for system in config.deployed(config.rounds):
        for round in range(1, config.rounds + 1):
            if system in config.deployed(round):
                yield {"system": system, "round": round}, found.get((system, round))


def _figures(result: Evaluation) -> _Figures:
    values = flatten(result.model_dump(include={"accuracy", "entropy", "ami", "topsim"}))
    return _Figures(values, result.undefined)


def _rows(
    condition: Condition, runs: Sequence[_Figures | None], always: Sequence[str]
) -> Iterator[Row]:
    finished = [run for run in runs if run]
    columns: dict[str, list[float | None]] = defaultdict(list, {name: [] for name in always})
    for run in finished:
        for measure, value in run.values.items():
            columns[measure].append(value)
    for measure, values in columns.items():
        # One undefined figure leaves the mean undefined, so that no run drops out unseen.
        known = [] if None in values else [value for value in values if value is not None]
        reasons = (run.undefined[measure] for run in finished if measure in run.undefined)
        yield Row(
            condition=condition,
            measure=measure,
            n=len(values),
            planned=len(runs),
            mean=fmean(known) if known else None,
            sd=stdev(known) if len(known) > 1 else None,
            values=values,
            undefined=None if known else next(reasons, "no run has finished"),
        )


def _member(cell: Cell, out: Path, error: str | None) -> Member:
    return Member(
        path=cell.path.relative_to(out).as_posix(),
        settings=cell.settings,
        status="failed" if error else "finished" if cell.done else "unfinished",
        error=error,
    )
