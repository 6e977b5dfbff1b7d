"""How long work in a world tells whoever shows progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

# From a label and a total, a context that lends a function to hear how much is done.
Watcher = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


def unwatched(label: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda done: None)
