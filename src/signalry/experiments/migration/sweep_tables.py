"""The seeds that a sweep's table of the first release stored only with its runs."""

from operator import itemgetter
from pathlib import Path

from signalry.experiments.sweeps.grid import SEEDS
from signalry.records.sweep_results import SweepResults, read_sweep


def complete_sweep(path: Path) -> SweepResults:
    """With the seeds of each row's values, wherever the list of its runs tells them."""
    results = read_sweep(path)
    finished = [run.settings for run in results.runs if run.status == "finished"]
    shared = dict.fromkeys(SEEDS, 0) | results.settings
    for row in results.table:
        if len(row.seeds) != row.n:
            wanted = row.condition.items()
            own = [run for run in finished if all(run.get(k, v) == v for k, v in wanted)]
            if len(own) == row.n:
                row.seeds = [itemgetter(*SEEDS)(shared | settings) for settings in own]
    return results
