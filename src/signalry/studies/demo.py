"""Mu & Goodman's main result: the three games, side by side."""

from pathlib import Path
from typing import Any

from signalry.errors import SignalryError
from signalry.studies.folder import RunFolder
from signalry.studies.runs import Location, Run, train

GAMES = ("ref", "setref", "concept")


def demo(
    out: Location = "runs/demo", *, overwrite: bool = False, progress: bool = False, **settings: Any
) -> dict[str, Run]:
    """Trains each game in its own folder under `out`, going on from what is already there."""
    if "game" in settings:
        raise SignalryError("the demo plays all three games; leave game out, or use `train`")
    runs = {}
    for game in GAMES:
        folder = Path(out) / game
        resume = RunFolder(folder).started and not overwrite
        runs[game] = train(
            folder, game=game, resume=resume, overwrite=overwrite, progress=progress, **settings
        )
    return runs
