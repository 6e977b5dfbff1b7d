"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from signalry.errors import SignalryError


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an extra, so that a missing one is named in one line."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SignalryError(
            f"{purpose} needs {error.name}; in Signalry's checkout, run: pip install '.[{extra}]'"
        ) from error
