"""Logs a run's or study's metrics to TensorBoard or Weights & Biases."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import uuid4

from signalry.core import SignalryError, flatten, needing, reading, write

_LOGS, _OURS = "tensorboard/events.out.tfevents.*", ".signalry"  # users' writers add no such end
# Deleted when a folder is overwritten, so that new metrics are not appended to the old.
PRODUCTS = (_LOGS + _OURS, "wandb/id")
RESERVED = (_LOGS, *PRODUCTS)
_COUNTS = ("games", "messages", "round", "trials")  # not worth charting

Tracker = Callable[[int, Mapping[str, float]], None]  # takes a step, and its figures


def untracked(step: int, figures: Mapping[str, float]) -> None:
    """A tracker that logs nothing."""


def charted(section: str, figures: dict[str, Any]) -> dict[str, float]:
    """Flattens the numbers in nested dicts, to names such as validation/accuracy.seen."""
    flat = flatten({key: value for key, value in figures.items() if key not in _COUNTS}).items()
    return {f"{section}/{key}": value for key, value in flat if isinstance(value, int | float)}


def check_tracker(name: str | None) -> None:
    if name is None:
        return
    if name not in _TRACKERS:
        raise SignalryError(f"log = {name!r:.60}: it should be 'tensorboard' or 'wandb'")
    with needing(name, f"--log {name}"):
        import_module(name)


def tracking(
    name: str | None, folder: Path, settings: dict[str, Any]
) -> AbstractContextManager[Tracker]:
    """A resumed run logs all its steps again, and the tracker keeps each step once."""
    return _TRACKERS[name](folder, settings) if name else nullcontext(untracked)


@contextmanager
def _tensorboard(folder: Path, settings: dict[str, Any]) -> Iterator[Tracker]:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder / "tensorboard"), purge_step=0, filename_suffix=_OURS) as writer:
        lines = (f"    {key} = {value!r}" for key, value in flatten(settings).items())
        writer.add_text("settings", "\n".join(lines), 0)  # indented, so not read as Markdown

        def track(step: int, figures: Mapping[str, float]) -> None:
            for name, value in figures.items():
                writer.add_scalar(name, value, step)
            writer.flush()

        yield track


@contextmanager
def _wandb(folder: Path, settings: dict[str, Any]) -> Iterator[Tracker]:
    import wandb

    id_file = folder / "wandb" / "id"
    if not (resumed := id_file.exists()):
        write(id_file, uuid4().hex)
    with reading(id_file, "the id of a Weights & Biases run"):
        run_id = id_file.read_text("utf-8").strip()
    try:
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "signalry"),
            name=folder.resolve().name,
            id=run_id,
            resume="allow" if resumed else None,
            dir=folder,
            config=settings,
            reinit="create_new",  # leaves alone a run that the caller has open
            settings=wandb.Settings(console="off"),
        )
    except wandb.Error as error:
        cause = str(error).partition("\n")[0]
        raise SignalryError(
            f"--log wandb: {cause} Run `wandb login` or set WANDB_MODE=offline, then resume"
        ) from error

    first = run.step  # the service already has the earlier ones

    def track(step: int, figures: Mapping[str, float]) -> None:
        if resumed and any(name.startswith("test/") for name in figures):
            step = max(step + 1, first)  # an earlier try may have closed the last step
        if step >= first:
            run.log(dict(figures), step=step)

    with run:
        yield track


_TRACKERS = {"tensorboard": _tensorboard, "wandb": _wandb}
