"""Runs that differ only in their seeds, taken together."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from signalry.core import SignalryError, flatten
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.runs.run import Run
from signalry.experiments.sweeps.grid import SEEDS
from signalry.games.settings import GAMES
from signalry.records.sweep_results import Condition
from signalry.report.facets import named
from signalry.worlds.split import Split

VARIANT = "variant"  # numbers the groups that have the same settings, but other splits or data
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
    naming, variants = _naming(tables), list(map(_variants, members.values()))
    numbered = any(len(own) > 1 for own in variants)
    return [
        Group({key: table[key] for key in naming} | ({VARIANT: n} if numbered else {}), alike)
        for table, own in zip(tables, variants, strict=True)
        for n, alike in enumerate(own, 1)
    ]


def _naming(tables: Sequence[Condition]) -> list[str]:
    naming = []
    # The name of a recipe, or of a world, stands for all that it changes.
    for start in {(table["world"], table["recipe"]) for table in tables}:
        alike = [table for table in tables if (table["world"], table["recipe"]) == start]
        naming += _differing(alike, alike[0])
    naming += _differing(tables, ("world", "recipe"))
    naming = ["game", *(key for key in tables[0] if key in naming and key != "game")]
    fewer = [key for key in naming if key not in _TEST_SIZES]
    enough = len({repr([table[key] for key in fewer]) for table in tables}) == len(tables)
    return fewer if enough else naming


def _variants(runs: list[Run]) -> list[list[Run]]:
    """Runs with the same settings, parted where their data differs, or the split of one split seed.

    That happens when the data was edited between them, or when two releases drew their splits.
    """
    if len(runs) == 1:
        return [runs]
    variants: list[tuple[dict[object, object], list[Run]]] = []
    for run in runs:
        facts = _facts(run)
        for known, members in variants:
            if all(known.get(key, value) == value for key, value in facts.items()):
                known.update(facts)
                members.append(run)
                break
        else:
            variants.append((facts, [run]))
    return [members for _, members in variants]


def _facts(run: Run) -> dict[object, object]:
    """What its split seed gave, and the hashes of its data if its weights are there to say."""
    folder = RunFolder(run.path)
    facts: dict[object, object] = {run.config["split_seed"]: Split.in_manifest(folder.manifest())}
    if not folder.config().traits.drawn:
        from signalry.core.tensors import load_tensors  # torch is slow to import

        with suppress(SignalryError, OSError):
            facts |= load_tensors(folder.checkpoint("best"), "")[1].get("data", {})
    return facts


def _settings(run: Run) -> Condition:
    return {
        key: str(value) if isinstance(value, list) else value
        for key, value in flatten(run.config).items()
        if key not in _FREE
    }


def _differing(tables: Sequence[Condition], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({table[key] for table in tables}) > 1]
