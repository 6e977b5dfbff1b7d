"""Progress bars for the long work of worlds, which know nothing of the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from signalry.studies.progress import progress_bar
from signalry.worlds.watching import Watcher


def watcher(*, shown: bool) -> Watcher:
    @contextmanager
    def watch(label: str, total: int) -> Iterator[Callable[[int], None]]:
        with progress_bar(label, total, shown=shown) as bar:
            yield bar.reach

    return watch
