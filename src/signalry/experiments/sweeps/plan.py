"""Turns a grid into valid configs, each with a folder that is the same in any sweep."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from signalry.core import Location, SignalryError, flatten, merge, nested, parse
from signalry.core.address import Address, is_url
from signalry.core.code import named
from signalry.experiments.config import warn_unused, with_absolute_paths
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.runs.run import config_for_test
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.sweeps.fresh_student import student_config
from signalry.experiments.sweeps.grid import SEEDS, Flat, Test, find, read_grid
from signalry.experiments.sweeps.places import Places, digest, slug
from signalry.records.sweep_results import Command, Condition, Value, described


@dataclass(frozen=True)
class PlannedTest:
    """A test of a run. It has no name if it is the one that ends the run."""

    name: str | None
    arguments: dict[str, Any]
    labels: Condition


@dataclass(frozen=True)
class PlannedStudent:
    """A fresh student's run, which lies inside the run of its teacher."""

    folder: RunFolder
    config: RunConfig


@dataclass(frozen=True)
class SweepCell:
    path: Path
    config: RunConfig | StudyConfig
    settings: Condition  # those that vary, as the user wrote them
    tests: list[PlannedTest]
    asked_for: bool  # if not, it is only in the table, as far as it has results
    student: PlannedStudent | None

    @property
    def folder(self) -> RunFolder | StudyFolder:
        return (RunFolder if isinstance(self.config, RunConfig) else StudyFolder)(self.path)

    @property
    def condition(self) -> Condition:
        return {key: value for key, value in self.settings.items() if key not in SEEDS}

    @property
    def title(self) -> str:
        return described(self.settings) or self.path.name

    @property
    def done(self) -> bool:
        stored = (RunFolder(self.path).evaluation(test.name) for test in self.tests)
        taught = not self.student or self.student.folder.finished
        return self.folder.finished and taught and all(path.exists() for path in stored)


@dataclass(frozen=True)
class Plan:
    name: str
    command: Command
    settings: Flat
    out: Path
    cells: list[SweepCell]
    dimensions: list[list[str]]


def make_plan(
    file: Location, out: Path, seeds: Sequence[int] | None, arguments: dict[str, Any]
) -> Plan:
    """Writes nothing. A bad setting in any cell refuses the whole sweep."""
    path = find(file)
    grid = read_grid(path, seeds)
    from_file, given = flatten(grid.settings), flatten(named(nested(arguments)))
    earlier: set[int] = set()  # other seeds, whose finished runs belong in the table too
    if grid.seeds or not {*from_file, *given, *grid.varied} & {*SEEDS}:
        asked = grid.seeds or [0]
        if earlier := _seeds_in(out) - {*asked}:
            grid = grid.model_copy(update={"seeds": sorted([*asked, *earlier])})
    varied = grid.varied
    for key in given:
        if key in varied:
            raise SignalryError(f"{path} varies {key}, so it cannot be set too; edit a copy")
    tests = [
        parse(Test, test, f"{path}: evaluations").model_dump(exclude_none=True)
        for test in grid.evaluations
    ]
    kind: type[RunConfig | StudyConfig] = RunConfig if grid.command == "train" else StudyConfig
    cells: dict[Path, SweepCell] = {}
    unused: Counter[tuple[str, str]] = Counter()
    places = Places(out)
    points = grid.points()
    for point in points:
        written = {key: _plain(value) for key, value in point.items()}
        if is_url(partner := str(point.get("partner"))):
            Address.of(f"{path}: partner", partner)  # so that no later error repeats a key in it
        source = f"{path}, at {described(written):.200}" if point else str(path)
        try:
            values = merge(with_absolute_paths(from_file | point, path.parent), nested(given))
            config = kind.resolve(None, values, tell_unused=lambda *told: unused.update([told]))
            folder, planned, student = places.folder(out / "runs", _stem(config), config), [], None
            if isinstance(config, RunConfig):
                planned = _tests(config, tests, path.parent, places)
                if grid.fresh_student is not None:
                    student = _student(folder, config, nested(grid.fresh_student), places)
        except SignalryError as error:
            raise SignalryError(f"{source}: {str(error).removeprefix('settings: ')}") from None
        if ":" in config.device:
            raise SignalryError(
                f"{path}: device = {config.device!r}, but a sweep shares out the GPUs itself; "
                "choose them with CUDA_VISIBLE_DEVICES"
            )
        resolved = flatten(config.model_dump())
        settings = {key: written.get(key, _plain(resolved.get(key))) for key in varied}
        cell = SweepCell(folder, config, settings, planned, config.seed not in earlier, student)
        if not (cell.asked_for or cell.folder.finished):
            continue
        if cells.setdefault(cell.path, cell) is not cell:
            raise SignalryError(f"{source}: the sweep has this run twice; remove the repeat")
    for (key, reason), count in unused.items():
        if key in varied or count == len(points):  # a shared setting may be for some runs only
            warn_unused(key, reason)
    shared = {key: _plain(value) for key, value in (from_file | given).items() if key not in varied}
    return Plan(path.stem, grid.command, shared, out, list(cells.values()), grid.dimensions)


def _seeds_in(out: Path) -> set[int]:
    names = (path.parent.name for path in out.glob("runs/*/results.json"))
    return {
        int(found[1]) for name in names if (found := re.search(r"-seed(\d{1,18})-[\w+]+$", name))
    }


def _tests(config: RunConfig, tests: list[Flat], beside: Path, places: Places) -> list[PlannedTest]:
    """Each of `tests` once, in order, after the run's own unless that is among them."""
    named = list(dict.fromkeys(key for test in tests for key in test))
    found: dict[str, PlannedTest] = {}
    for test in [{}, *tests]:
        arguments = with_absolute_paths(test, beside)
        changes = {key: value for key, value in arguments.items() if key != "checkpoint"}
        played, checkpoint = config_for_test(config, **changes), test.get("checkpoint", "best")
        facts = played.model_dump() | played.evaluation.model_dump() | {"checkpoint": checkpoint}
        labels = {f"test.{key}": test.get(key, facts[key]) for key in named}
        changed = json.dumps(played.differences(config), sort_keys=True) + places.inputs(played)
        name = f"{slug(played.game)}-{checkpoint}-{digest(changed)}"
        found[name] = found.pop(name, PlannedTest(name if found else None, arguments, labels))
    return list(found.values())


def _student(run: Path, config: RunConfig, given: dict[str, Any], places: Places) -> PlannedStudent:
    config = student_config(config, given)
    folder = RunFolder(places.folder(run / "students", "", config))
    return PlannedStudent(folder, config.model_copy(update={"init": str(run)}))


def _stem(config: RunConfig | StudyConfig) -> str:
    kind = config.game if isinstance(config, RunConfig) else "study"
    return f"{slug(config.world)}-{slug(kind)}-seed{config.seed}-"


def _plain(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
