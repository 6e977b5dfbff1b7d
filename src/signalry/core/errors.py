"""The exception and the warning that users are meant to see."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class SignalryError(Exception):
    """Bad input or a failed run, with a message that names the cause and how to fix it."""


class DivergedError(SignalryError):
    """Numbers turned NaN or infinite. `updated` says whether any learning came before."""

    def __init__(self, message: str, *, updated: bool = True) -> None:
        super().__init__(message)
        self.updated = updated


class SignalryWarning(UserWarning):
    """The work goes on, but part of what was asked for has no effect or is out of date."""


def warn(message: str) -> None:
    """Attributes the warning to the user's own line, outside this package."""
    package, level, frame = str(Path(__file__).parents[1]), 1, inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SignalryWarning, stacklevel=level)


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Wraps the imports of an optional extra, so that a missing one is named in one line."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SignalryError(
            f"{purpose} needs {error.name}; in Signalry's checkout, run: pip install '.[{extra}]'"
        ) from error
