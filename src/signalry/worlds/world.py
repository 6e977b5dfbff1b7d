"""The base of every world, Signalry's and users' alike."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import partial
from itertools import islice
from pathlib import Path

from signalry.core import SignalryError, code
from signalry.core.code import Configurable
from signalry.worlds.attributes import gather
from signalry.worlds.concepts.rules import rule_scheme
from signalry.worlds.concepts.scheme import Split
from signalry.worlds.dataset import Dataset
from signalry.worlds.item import Item
from signalry.worlds.registry import WORLDS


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

    def open_dataset(self, split: Split) -> Dataset:
        """Checks and splits the items. Only Signalry's own worlds override this."""
        return dataset_of(self.items(), self.concepts(), split, type(self).__name__)


def dataset_of(
    items: Iterable[Item],
    tests: Mapping[str, Callable[[Item], bool]] | None,
    split: Split,
    source: str,
) -> Dataset:
    """A dataset whose concepts are formulas over the items' attributes, or a user's tests."""
    found, vectors, attributes = gather(items, source, own_concepts=tests is not None)
    scheme = partial(rule_scheme, found, attributes, tests, split, source)
    return Dataset(source, found, split, scheme, attributes.lines, vectors=vectors, tests=tests)


def create_world(name: str, data: str | None) -> World:
    """The world that the settings `world` and `data` stand for."""
    path = Path(data) if data else None
    name = WORLDS[name].code if name in WORLDS else name
    parameters = inspect.signature(code.find("world", name, World).__init__).parameters
    first = next(islice(parameters.values(), 1, None), None)
    # A constructor may take `data` first, or only options of its own.
    takes_data = (
        first is not None
        and first.kind is not first.KEYWORD_ONLY
        and first.kind is not first.VAR_KEYWORD
        and first.name not in code.options("world", name)
        and (first.name == "data" or first.default is first.empty or path is not None)
    )
    world = code.create("world", name, World, *[path] * takes_data)
    if path and world.data is None:
        world = copy(world)
        world.data = path
    return world
