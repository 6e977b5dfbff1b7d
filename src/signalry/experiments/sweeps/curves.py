"""What a sweep's runs give as series: along frequency rank, generations, or a student's steps."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from signalry.core import SignalryError, flatten
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.stored_metrics import ranked_lengths
from signalry.experiments.sweeps.fresh_student import learning_curve
from signalry.experiments.sweeps.plan import SweepCell
from signalry.records.sweep_results import Along, Curve

_BINS_PER_DECADE = 12
_OVER_GENERATIONS = ("all_topsim", "accuracy.seen", "accuracy.unseen")

Series = tuple[Along, str, dict[int, float]]


def curves(cells: Sequence[SweepCell]) -> list[Curve]:
    """Each has the places at which all of a condition's finished runs have a value."""
    runs = [(cell, cell.config) for cell in cells if isinstance(cell.config, RunConfig)]
    # Runs that replace nobody are the control, and are measured at the others' pace.
    pace = min(filter(None, (_generation(config) for _, config in runs)), default=0)
    found: dict[str, tuple[SweepCell, Along, str, list[dict[int, float]]]] = {}
    for cell, config in runs:
        with suppress(SignalryError):  # the table reports damage, and runs without messages
            for along, measure, values in _series(cell, config, _generation(config) or pace):
                key = repr([cell.condition, along, measure])
                found.setdefault(key, (cell, along, measure, []))[3].append(values)
    return [
        Curve(
            condition=cell.condition,
            along=along,
            measure=measure,
            places=places,
            values=[[run[place] for place in places] for run in own],
        )
        for cell, along, measure, own in found.values()
        if (places := [place for place in own[0] if all(place in run for run in own)])
    ]


def _generation(config: RunConfig) -> int:
    return config.training.new_teacher_every or config.training.new_student_every


def _series(cell: SweepCell, config: RunConfig, generation: int) -> Iterator[Series]:
    if not (folder := RunFolder(cell.path)).finished:
        return
    if cell.student and cell.student.folder.finished:
        yield "student step", "accuracy.seen", learning_curve(cell.student.folder)
    if generation:
        ends = (row for row in folder.history() if row["step"] % generation == 0)
        rows = {row["step"] // generation: flatten(row["validation"]) for row in ends}
        for name in _OVER_GENERATIONS:
            known = {n: row[name] for n, row in rows.items() if row.get(name) is not None}
            yield "generation", name, known
    if config.frequencies != "uniform":
        ranked = ranked_lengths(folder)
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
