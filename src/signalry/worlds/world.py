"""The base of every world, Signalry's and users' alike."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from signalry.core import SignalryError, code
from signalry.core.code import Configurable
from signalry.worlds.item import Item
from signalry.worlds.registry import WORLDS
from signalry.worlds.split import SplitPlan

if TYPE_CHECKING:  # it loads torch, and a sweep lists a table's images without that
    from signalry.worlds.dataset import Dataset


class World(Configurable):
    """A set of items to talk about. `data` is the experiment's setting of that name."""

    data: Path | None = None

    def __init__(self, data: Path | None = None) -> None:
        self.data = data

    def items(self) -> Iterable[Item]:
        """The same items every time, in any order."""
        raise SignalryError(f"{type(self).__name__} should define items(), which yields Items")

    def concepts(self) -> Mapping[str, Callable[[Item], bool]] | None:
        """Each concept's name and test. If None, logical concepts are built over attributes."""
        return None

    def open_dataset(self, plan: SplitPlan) -> "Dataset":
        """Checks and splits the items. Only Signalry's own worlds override this."""
        return dataset_of(self.items(), self.concepts(), plan, type(self).__name__)


def dataset_of(
    items: Iterable[Item],
    tests: Mapping[str, Callable[[Item], bool]] | None,
    plan: SplitPlan,
    source: str,
) -> "Dataset":
    """A dataset whose concepts are formulas over the items' attributes, or a user's tests."""
    from signalry.worlds.dataset import AttributeDataset

    return AttributeDataset(source, items, plan, tests)


def create_world(name: str, data: str | None) -> World:
    """The world that the settings `world` and `data` stand for."""
    path = Path(data) if data else None
    name = WORLDS[name].code if name in WORLDS else name
    parameters = inspect.signature(code.find("world", name, World).__init__).parameters
    first = next(islice(parameters.values(), 1, None), None)
    takes_data = first and first.name not in code.options("world", name) and _is_data(first, path)
    world = code.create("world", name, World, *[path] * bool(takes_data))
    if path and world.data is None:
        world = copy(world)
        vars(world)["data"] = path  # which works for a frozen dataclass too
    return world


def _is_data(parameter: inspect.Parameter, path: Path | None) -> bool:
    """Whether a constructor's first parameter is for `data`, and is not an option of its own."""
    if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
        return False
    if parameter.default is parameter.empty:
        return parameter.annotation not in (int, float, "int", "float")
    is_path = isinstance(parameter.default, str | Path | None)
    return is_path and (path is not None or (parameter.name == "data" and not parameter.default))
