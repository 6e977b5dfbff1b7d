"""Makes a sweep's results from the tidy frame of what its runs have stored."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from signalry.analysis.measures import OF_MESSAGES
from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.stored_metrics import (
    RUN_MEASURES,
    STUDY_MEASURES,
    StoredRun,
    study_figures,
)
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.sweeps.correlations import correlations
from signalry.experiments.sweeps.curves import curves, generation_steps, series
from signalry.experiments.sweeps.fresh_student import student_figures
from signalry.experiments.sweeps.plan import Plan, SweepCell
from signalry.experiments.sweeps.trends import contrasts, trends
from signalry.metrics.metric import Metric, displays
from signalry.records.figures import Figure, Mean, figures, over_seeds, tidy
from signalry.records.sweep_results import Seeds, SweepResults, SweepRow, SweepRun

# In the frame, a condition is its settings as JSON, which tells true from 1.
_Group = tuple[str, str, int]  # a condition, a system and a round


def stored_measures(plan: Plan) -> list[str]:
    if plan.command == "learn":
        return list(STUDY_MEASURES)
    return [*RUN_MEASURES, *(metric.name for metric in OF_MESSAGES)]


def tabulate(plan: Plan, failures: Mapping[Path, str], metrics: Sequence[Metric]) -> SweepResults:
    errors, pace = dict(failures), generation_steps(plan.cells)
    found: list[Figure] = []
    on_curves: list[Figure] = []
    for cell in plan.cells:
        run = StoredRun(cell.path)
        try:
            found += _figures(cell, run, metrics)
            on_curves += series(cell, run, pace)
        except SignalryError as damage:
            errors.setdefault(cell.path, str(damage))
    means = _means(found)
    table = list(_rows(plan, means, metrics))
    runs = {
        (json.dumps(cell.condition | test.labels), _seeds(cell)): cell
        for cell in plan.cells
        for test in cell.tests
        if not test.name
    }
    return SweepResults(
        name=plan.name,
        command=plan.command,
        settings=plan.settings,
        partner=_partner(plan),
        table=table,
        trends=trends(table, list(plan.cells[0].condition)),
        contrasts=contrasts(table, plan.dimensions + [["system"]] * (plan.command == "learn")),
        curves=curves(_means(on_curves)),
        correlations=correlations(means, runs),
        runs=[_status(cell, plan.out, errors.get(cell.path)) for cell in plan.cells],
        displays=displays(metrics),
    )


def _means(rows: Sequence[Figure]) -> list[Mean]:
    return over_seeds(tidy(rows)) if rows else []  # a sweep's first dry run need not load pandas


def _partner(plan: Plan) -> str | None:
    """If any of the studies heard recorded people, the whole table says so."""
    studies = [cell.config for cell in plan.cells if isinstance(cell.config, StudyConfig)]
    recorded = [study for study in studies if study.recorded]
    return (recorded or studies)[0].partner_label if studies else None


def _seeds(cell: SweepCell) -> Seeds:
    return cell.config.seed, cell.config.split_seed


def _planned(cell: SweepCell) -> list[_Group]:
    """Everything that the cell should have figures for."""
    if not isinstance(config := cell.config, StudyConfig):
        return [(json.dumps(cell.condition | test.labels), "", 0) for test in cell.tests]
    return [
        (json.dumps(cell.condition), system, round)
        for system in config.deployed(config.rounds)
        for round in range(1, config.rounds + 1)
        if system in config.deployed(round)
    ]


def _figures(cell: SweepCell, run: StoredRun, metrics: Sequence[Metric]) -> list[Figure]:
    """Those of them that it has."""
    if isinstance(study := cell.folder, StudyFolder) and study.finished:
        return study_figures(study, json.dumps(cell.condition), _seeds(cell), metrics)
    found = []
    for test in cell.tests:
        if run.folder.evaluation(test.name).exists():
            record = run.main_figures(test.name, metrics).record
            if not test.name and cell.student and cell.student.folder.finished:
                record |= student_figures(cell.student.folder)
            found += figures(record, json.dumps(cell.condition | test.labels), _seeds(cell))
    return found


def _rows(plan: Plan, means: Sequence[Mean], metrics: Sequence[Metric]) -> Iterator[SweepRow]:
    """The usual measures have a row even if no run has finished. Those of messages come last."""
    measured: dict[_Group, dict[str, Mean]] = defaultdict(dict)
    for mean in means:
        measured[mean.condition, mean.system, mean.round][mean.measure] = mean
    last = [one.name for one in (*(OF_MESSAGES if plan.command == "train" else ()), *metrics)]
    for group, planned in Counter(one for cell in plan.cells for one in _planned(cell)).items():
        settings, system, round = group
        condition = json.loads(settings) | ({"system": system, "round": round} if system else {})
        first = dict.fromkeys([*stored_measures(plan), *measured[group]])
        for name in [*(name for name in first if name not in last), *last]:
            nothing = Mean(*group, name, 0, 0, None, None, [], [], "no run has finished")
            mean = measured[group].get(name, nothing)
            yield SweepRow(**mean._replace(condition=condition, planned=planned)._asdict())


def _status(cell: SweepCell, out: Path, error: str | None) -> SweepRun:
    return SweepRun(
        path=cell.path.relative_to(out).as_posix(),
        settings=cell.settings,
        status="failed" if error else "finished" if cell.done else "unfinished",
        error=error,
    )
