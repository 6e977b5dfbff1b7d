"""Turns a grid into valid configs, each with the folder that is its own in any sweep."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from signalry.core import Location, SignalryError, flatten, nested, parse
from signalry.experiments.config import PATH_SETTINGS, Config, resolve
from signalry.experiments.folder import RunFolder, StudyFolder
from signalry.experiments.runs.run import config_for_test
from signalry.experiments.studies.config import StudyConfig, resolve_study
from signalry.experiments.sweeps.grid import SEEDS, Flat, Test, find, read_grid
from signalry.records.sweep_results import Command, Condition, Value, described

_MODEL_SETTINGS = ("agent", "backbone")  # each is a hub name, unless there is such a folder


@dataclass(frozen=True)
class Evaluating:
    """A test of a run. It has no name if it is the one that ends the run."""

    name: str | None
    arguments: dict[str, Any]
    labels: Condition


@dataclass(frozen=True)
class Cell:
    path: Path
    config: Config | StudyConfig
    settings: Condition  # those that vary, as the user wrote them
    tests: list[Evaluating]

    @property
    def folder(self) -> RunFolder | StudyFolder:
        return RunFolder(self.path) if isinstance(self.config, Config) else StudyFolder(self.path)

    @property
    def condition(self) -> Condition:
        return {key: value for key, value in self.settings.items() if key not in SEEDS}

    @property
    def title(self) -> str:
        return described(self.settings) or self.path.name

    @property
    def done(self) -> bool:
        stored = (RunFolder(self.path).evaluation(test.name) for test in self.tests)
        return self.folder.finished and all(path.exists() for path in stored)


@dataclass(frozen=True)
class Plan:
    name: str
    command: Command
    settings: Flat
    out: Path
    cells: list[Cell]


def make_plan(
    file: Location, out: Path, seeds: Sequence[int] | None, arguments: dict[str, Any]
) -> Plan:
    """Touches nothing. A bad setting in any cell refuses the whole sweep."""
    path = find(file)
    grid = read_grid(path, seeds)
    from_file, given, varied = flatten(grid.settings), flatten(arguments), grid.varied
    for key in given:
        if key in varied:
            raise SignalryError(f"{path} varies {key}, so it cannot be set too; edit a copy")
    tests = [
        parse(Test, test, f"{path}: evaluations").model_dump(exclude_none=True)
        for test in grid.evaluations
    ]
    cells: dict[Path, Cell] = {}
    for point in grid.points():
        written = {key: _plain(value) for key, value in point.items()}
        source = f"{path}, at {described(written):.200}" if point else str(path)
        values = nested(_anchored(from_file | point, path.parent) | given)
        try:
            config = (resolve if grid.command == "train" else resolve_study)(None, values)
            evaluating = _tests(config, tests, path.parent) if isinstance(config, Config) else []
        except SignalryError as error:
            raise SignalryError(f"{source}: {str(error).removeprefix('settings: ')}") from None
        if ":" in config.device:
            raise SignalryError(
                f"{path}: device = {config.device!r}, but a sweep shares out the GPUs itself; "
                "choose them with CUDA_VISIBLE_DEVICES"
            )
        resolved = flatten(config.model_dump())
        settings = {key: written.get(key, _plain(resolved.get(key))) for key in varied}
        cell = Cell(out / "runs" / _folder_name(config), config, settings, evaluating)
        if cells.setdefault(cell.path, cell) is not cell:
            raise SignalryError(f"{source}: the sweep has this run twice; remove the repeat")
    shared = {key: _plain(value) for key, value in (from_file | given).items() if key not in varied}
    return Plan(path.stem, grid.command, shared, out, list(cells.values()))


def _tests(config: Config, tests: list[Flat], beside: Path) -> list[Evaluating]:
    """Each of `tests` once, in order, after the run's own unless that is among them."""
    named = list(dict.fromkeys(key for test in tests for key in test))
    found: dict[str, Evaluating] = {}
    for test in [{}, *tests]:
        arguments = _anchored(test, beside)
        changes = {key: value for key, value in arguments.items() if key != "checkpoint"}
        played, checkpoint = config_for_test(config, **changes), test.get("checkpoint", "best")
        facts = played.model_dump() | played.evaluation.model_dump() | {"checkpoint": checkpoint}
        labels = {f"test.{key}": test.get(key, facts[key]) for key in named}
        name = f"{played.game}-{checkpoint}-{_digest(played)}"
        found[name] = found.pop(name, Evaluating(name if found else None, arguments, labels))
    return list(found.values())


def _folder_name(config: Config | StudyConfig) -> str:
    kind = config.game if isinstance(config, Config) else "study"
    world = "-".join(re.findall(r"[a-z0-9]+", config.world.lower()))[:40]
    return f"{world}-{kind}-seed{config.seed}-{_digest(config)}"


def _digest(config: Config | StudyConfig) -> str:
    """Leaves out defaults, so that a setting which a later release adds renames no folder."""
    deciding = config.model_dump(exclude_defaults=True, exclude={"device", "threads"})
    return sha256(json.dumps(flatten(deciding), sort_keys=True).encode()).hexdigest()[:12]


def _anchored(values: Flat, folder: Path) -> Flat:
    """Paths in a file start from its folder."""
    paths = {
        key: value if value.startswith("~") else str(folder.absolute() / value)
        for key, value in values.items()
        if isinstance(value, str) and value
        if key in PATH_SETTINGS or (key in _MODEL_SETTINGS and (folder / value).is_dir())
    }
    return values | paths


def _plain(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
