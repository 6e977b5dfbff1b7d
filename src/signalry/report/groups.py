"""Runs that differ only in their seeds, taken together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from signalry.core import flatten
from signalry.experiments.runs.run import Run
from signalry.games.settings import GAMES
from signalry.records.evaluation import Evaluation
from signalry.report.tables import Number

_FREE = ("seed", "split_seed", "device", "precision", "threads")
_LONGEST_DETAIL = 24  # characters; more would not fit over a panel


@dataclass
class Group:
    name: str
    key: str  # what the name stands for, where it cannot say so itself
    style: int
    runs: list[Run]  # by seed

    @cached_property
    def results(self) -> list[Evaluation]:
        return [run.results for run in self.runs]

    def mean(
        self, figure: Callable[[Evaluation], float | None], *, percent: bool = False
    ) -> Number | None:
        return Number.mean(list(map(figure, self.results)), percent=percent)


def grouped(runs: Sequence[Run]) -> list[Group]:
    """Each is named for its game, and for the settings in which the groups differ."""
    members: dict[tuple[tuple[str, str], ...], list[Run]] = {}
    order = {game: place for place, game in enumerate(GAMES)}
    for run in sorted(
        runs, key=lambda run: (order.get(run.config["game"], len(order)), run.config["seed"])
    ):
        settings = {k: str(value) for k, value in flatten(run.config).items() if k not in _FREE}
        members.setdefault(tuple(settings.items()), []).append(run)
    tables = [dict(settings) for settings in members]
    naming = []
    # The name of a recipe, or of a world, stands for all that it changes.
    for start in {(table["world"], table["recipe"]) for table in tables}:
        alike = [table for table in tables if (table["world"], table["recipe"]) == start]
        naming += _differing(alike, alike[0])
    naming += _differing(tables, ("world", "recipe"))
    naming = [key for key in tables[0] if key in naming and key != "game"]
    details = [", ".join(f"{key}={table[key]}" for key in naming) for table in tables]
    variants = list(dict.fromkeys(details))
    numbered = max(map(len, details)) > _LONGEST_DETAIL
    groups: list[Group] = []
    for table, detail, own in zip(tables, details, members.values(), strict=True):
        variant = f"variant {variants.index(detail) + 1}" if numbered else detail
        name = f"{table['game']}, {variant}" if variant else table["game"]
        key = f"{variant.capitalize()}: {detail}." if numbered else ""
        groups.append(Group(name, key, len(groups), own))
    return groups


def _differing(tables: Sequence[dict[str, str]], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({table[key] for table in tables}) > 1]
