"""Runs that differ only in their seeds, taken together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from signalry.core import flatten
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.runs.run import Run
from signalry.experiments.stored_metrics import complete_results
from signalry.experiments.sweeps.grid import SEEDS
from signalry.games.settings import GAMES
from signalry.records.evaluation import Evaluation
from signalry.records.sweep_results import Condition
from signalry.report.facets import named
from signalry.report.tables import Number

_FREE = (*SEEDS, "device", "precision", "threads")
# A short run's tests shrink by themselves, so these follow from `steps`.
_TEST_SIZES = ("evaluation.validation_games", "evaluation.test_games", "evaluation.messages")


@dataclass
class Group:
    condition: Condition  # the settings that tell it from the others
    runs: list[Run]  # by seed

    @property
    def name(self) -> str:
        return named(self.condition)

    @cached_property
    def config(self) -> RunConfig:
        return RunFolder(self.runs[0].path).config()

    @cached_property
    def results(self) -> list[Evaluation]:
        return [complete_results(RunFolder(run.path)) for run in self.runs]

    def mean(
        self, figure: Callable[[Evaluation], float | None], *, percent: bool = False
    ) -> Number | None:
        return Number.mean(list(map(figure, self.results)), percent=percent)


def repeats(runs: Sequence[Run]) -> dict[Run, Run]:
    """Each run whose settings and seeds an earlier one has, with that one."""
    first: dict[str, Run] = {}
    found = {
        run: first.setdefault(repr([_settings(run), *map(run.config.get, SEEDS)]), run)
        for run in runs
    }
    return {run: original for run, original in found.items() if run is not original}


def grouped(runs: Sequence[Run]) -> list[Group]:
    """Each is named for its game, and for the settings in which the groups differ."""
    members: dict[str, list[Run]] = {}
    order = {game: place for place, game in enumerate(GAMES)}
    for run in sorted(
        runs, key=lambda run: (order.get(run.config["game"], len(order)), run.config["seed"])
    ):
        members.setdefault(repr(_settings(run)), []).append(run)
    tables = [_settings(own[0]) for own in members.values()]
    naming = []
    # The name of a recipe, or of a world, stands for all that it changes.
    for start in {(table["world"], table["recipe"]) for table in tables}:
        alike = [table for table in tables if (table["world"], table["recipe"]) == start]
        naming += _differing(alike, alike[0])
    naming += _differing(tables, ("world", "recipe"))
    naming = ["game", *(key for key in tables[0] if key in naming and key != "game")]
    fewer = [key for key in naming if key not in _TEST_SIZES]
    if len({repr([table[key] for key in fewer]) for table in tables}) == len(tables):
        naming = fewer
    return [
        Group({key: table[key] for key in naming}, own)
        for table, own in zip(tables, members.values(), strict=True)
    ]


def _settings(run: Run) -> Condition:
    return {
        key: str(value) if isinstance(value, list) else value
        for key, value in flatten(run.config).items()
        if key not in _FREE
    }


def _differing(tables: Sequence[Condition], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({table[key] for table in tables}) > 1]
