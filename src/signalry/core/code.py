"""Finds the class that a setting names in a user's own package."""

from importlib import import_module
from typing import TypeVar

from signalry.core.errors import SignalryError

T = TypeVar("T")


def own_class(setting: str, name: str, base: type[T]) -> type[T]:
    """The subclass of `base` that `name`, as module:Class, stands for.

    A config may be a stranger's. It can have an installed module imported, but nothing is
    called unless it was written to be a part of Signalry.
    """
    module, _, attribute = name.partition(":")
    try:
        found = getattr(import_module(module), attribute, None)
    except ModuleNotFoundError as error:
        raise SignalryError(
            f"{setting} = {name!r}: there is no module {error.name}; install its package, or add "
            "its folder to PYTHONPATH"
        ) from error
    if not (isinstance(found, type) and issubclass(found, base) and found is not base):
        raise SignalryError(
            f"{setting} = {name!r}: {module} has no subclass of signalry.custom.{base.__name__} "
            f"named {attribute}"
        )
    return found
