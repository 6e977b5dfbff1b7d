"""The base classes for users' own encoders and agents."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any, ClassVar, TypeVar

from torch import Tensor, nn

from signalry.core import SignalryError
from signalry.core.code import Configurable, create, given, options


class Encoder(nn.Module, Configurable):
    """Turns items into features. Each agent has one of its own.

    `shape` is that of one input: (3, side, side) for pixels from 0 to 1, or (size,) for a vector.
    """

    image_size: ClassVar[int | None] = None
    """The side of its input images, in pixels. If None, it gets the backbone's features."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()

    def forward(self, inputs: Tensor) -> Tensor:
        """From (items, *shape) to (items, features)."""
        raise NotImplementedError


class _Agent(nn.Module, Configurable):
    def __init__(self, features: int, symbols: int, length: int) -> None:
        """`symbols` counts the end mark, which is symbol 0."""
        super().__init__()


class Teacher(_Agent):
    def forward(
        self, boards: Tensor, targets: Tensor, send: Callable[[Tensor], Tensor]
    ) -> Tensor | None:
        """Describes (games, places, features) boards with (games, places) boolean targets.

        `send` takes (games, positions, symbols) logits, and returns the one-hot symbols that it
        sent. Call it once or several times, for `length` positions in all. If the teacher
        returns (games, places) scores for its own board, `training.teacher_loss` trains them.
        """
        raise NotImplementedError


class Student(_Agent):
    def forward(self, boards: Tensor, messages: Tensor) -> Tensor:
        """(games, places) scores for (games, places, features) boards; above 0 is a pick.

        `messages` is (games, length, symbols): one-hot, and zero after the end mark.
        """
        raise NotImplementedError


Network = TypeVar("Network", bound=nn.Module)


def own_network(setting: str, name: str, base: type[Network], *sizes: Any) -> Network:
    """A user's network. An instance is copied, so that each agent starts from its weights."""
    network = create(setting, name, base, *sizes)
    parameters = list(inspect.signature(type(network).__init__).parameters)[1:]
    made_with = options(setting, name) if network is given.get(name) else {}
    for parameter, size in zip(parameters, sizes, strict=False):
        if made_with.get(parameter, size) != size:
            raise SignalryError(
                f"{setting}: the instance has {parameter} = {made_with[parameter]!r}, and this run "
                f"needs {size}; pass its class, or a functools.partial of it with its options"
            )
    return deepcopy(network) if network is given.get(name) else network


def expect(name: str, what: str, given: object, wanted: str, sizes: tuple[int | None, ...]) -> None:
    """Refuses what a user's class gave, unless it has these sizes; None is any size."""
    found = type(given).__name__
    if isinstance(given, Tensor):
        pairs = zip(sizes, given.shape, strict=True)
        if given.ndim == len(sizes) and all(size in (None, own) for size, own in pairs):
            return
        found = f"shape {tuple(given.shape)}"
    raise SignalryError(f"{name} gave {what} of {found}; they should be {wanted}")
