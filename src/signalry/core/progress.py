"""Progress bars, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich import progress
from rich.console import Console

_shown = ContextVar("progress is shown", default=False)


@contextmanager
def showing_progress(shown: bool) -> Iterator[None]:
    """Turns progress bars on or off for the code inside the block."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


class Bar:
    def __init__(self, display: progress.Progress, label: str, total: int, done: int) -> None:
        self._display, self._label = display, label
        self._task = display.add_task(label, total=total, completed=done, note="")

    def reach(self, done: int) -> None:
        self._display.update(self._task, completed=done)

    def note(self, text: str) -> None:
        """Shows `text` beside the bar, or as a line when the output is not a terminal."""
        self._display.update(self._task, note=text)
        if not (self._display.console.is_terminal or self._display.disable):
            task = self._display.tasks[0]
            self._display.console.out(f"{self._label} {task.completed}/{task.total}: {text}")


@contextmanager
def progress_bar(
    label: str, total: int, *, done: int = 0, transient: bool = False
) -> Iterator[Bar]:
    """A `transient` bar shows only in a terminal, and is erased when it ends."""
    shown = _shown.get() and (not transient or Console(stderr=True).is_terminal)
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=16),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True, quiet=not shown),
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not shown,
        transient=transient,
    )
    with display:
        yield Bar(display, label, total, done)
