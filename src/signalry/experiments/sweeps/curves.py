"""What a sweep's runs give as series: along frequency rank, generations, or a student's steps."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from signalry.core import SignalryError, flatten
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.stored_metrics import StoredRun
from signalry.experiments.sweeps.fresh_student import learning_curve
from signalry.experiments.sweeps.plan import SweepCell
from signalry.records.figures import Figure, Mean
from signalry.records.sweep_results import Along, Curve

_BINS_PER_DECADE = 12
_OVER_GENERATIONS = ("all_topsim", "accuracy.seen", "accuracy.unseen")

_Series = tuple[Along, str, Mapping[int, float | None]]


def curves(means: Sequence[Mean]) -> list[Curve]:
    """Each has the places at which all of a condition's finished runs have a value."""
    points: dict[tuple[str, Along, str], list[Mean]] = defaultdict(list)
    for mean in means:
        if mean.mean is not None and mean.n == mean.planned:
            settings, along = mean.condition
            points[settings, along, mean.measure].append(mean)
    return [
        Curve(
            condition=json.loads(settings),
            along=along,
            measure=measure,
            places=[point.round for point in own],
            values=np.transpose([point.values for point in own]).tolist(),
        )
        for (settings, along, measure), own in points.items()
    ]


def generation_steps(cells: Sequence[SweepCell]) -> int:
    """The shortest generation, at whose pace the runs that replace nobody are measured."""
    configs = (cell.config for cell in cells if isinstance(cell.config, RunConfig))
    return min(filter(None, map(_generation, configs)), default=0)


def series(cell: SweepCell, run: StoredRun, pace: int) -> list[Figure]:
    """A finished run's part of the frame behind `curves`. `round` is the place on a curve."""
    found = []
    if isinstance(config := cell.config, RunConfig) and run.folder.finished:
        seeds = config.seed, config.split_seed
        with suppress(SignalryError):  # the table reports damage, and runs without messages
            for along, name, values in _series(cell, run, config, _generation(config) or pace):
                condition = json.dumps(cell.condition), along
                found += [Figure(condition, seeds, "", n, name, v) for n, v in values.items()]
    return found


def _generation(config: RunConfig) -> int:
    return config.training.new_teacher_every or config.training.new_student_every


def _series(
    cell: SweepCell, run: StoredRun, config: RunConfig, generation: int
) -> Iterator[_Series]:
    if cell.student and cell.student.folder.finished:
        yield "student step", "accuracy.seen", learning_curve(cell.student.folder)
    if generation:
        ends = (row for row in run.folder.history() if row["step"] % generation == 0)
        rows = {row["step"] // generation: flatten(row["validation"]) for row in ends}
        for name in _OVER_GENERATIONS:
            yield "generation", name, {number: row.get(name) for number, row in rows.items()}
    if config.frequencies != "uniform":
        ranked = run.ranked
        # Rare kinds are many and seldom played, so they share bins that widen with the rank.
        powers = np.arange(np.log10(len(ranked.counts)) + 1e-9, step=1 / _BINS_PER_DECADE)
        firsts = np.unique((10**powers + 1e-6).astype(int))
        for name, lengths in {
            "message_length": ranked.lengths,
            "optimal_length": ranked.optimal(config.channel.vocabulary).lengths,
            "longest_length": np.full(len(ranked.counts), config.channel.length),
        }.items():
            means = (float(part.mean()) for part in np.split(lengths, firsts[1:] - 1))
            yield "rank", name, dict(zip(firsts.tolist(), means, strict=True))
