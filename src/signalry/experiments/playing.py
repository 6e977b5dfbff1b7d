"""`play` for Python users: any speaker with any listener."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field

from signalry.core import Format, Location, Settings, SignalryError, parse, showing_progress, write
from signalry.core.code import named
from signalry.games.settings import MAX_BOARD
from signalry.records.trial import Trials, write_trials

FORMAT = Format("play", 1)
MAX_PLAYED = 1_000_000


class _Sizes(Settings):
    trials: int = Field(ge=1, le=MAX_PLAYED)
    board: int | None = Field(ge=2, le=MAX_BOARD)
    seed: int = Field(ge=0, lt=2**63)


def play(
    speaker: Any,
    listener: Any,
    *,
    world: Any = None,
    data: Location | None = None,
    game: Any = None,
    trials: int = 1000,
    board: int | None = None,
    seed: int = 0,
    out: Location | None = None,
    progress: bool = False,
) -> Trials:
    """Plays `trials` games between two players, and returns their records.

    A player is a Run, a Study, the path of either, "STUDY:SYSTEM", "simulated", a vision-language
    model, or your own Player: an instance, a class or "module:Class". The world and the game are
    those of the first study among the two, or else of the first run, or else ShapeWorld's ref game.
    With `out`, the trials and their means are also written into that folder.
    """
    sizes = parse(_Sizes, {"trials": trials, "board": board, "seed": seed}, "play")
    names = dict(zip(("speaker", "listener"), named([speaker, listener]), strict=True))
    for role, name in names.items():
        if not isinstance(name, str | PathLike):
            raise SignalryError(
                f"{role} = {name!r:.60}: derive its class from signalry.custom.Player"
            )
    if (
        out is not None
        and (Path(out) / "trials.jsonl").exists()
        and not (Path(out) / "play.json").exists()
    ):
        raise SignalryError(f"{out} holds a trials.jsonl that `play` did not write; name another")
    from signalry.experiments.match import Match

    changes = {
        k: v for k, v in {"world": world, "data": data, "game": game}.items() if v is not None
    }
    with showing_progress(progress):
        match = Match(names, changes, sizes.board, sizes.seed)
        played = match.play(sizes.trials)
    if out is not None:
        write_trials(Path(out) / "trials.jsonl", played)
        write(Path(out) / "play.json", json.dumps(FORMAT.stamp | summary(played), indent=2) + "\n")
    return played


def summary(trials: Trials) -> dict[str, Any]:
    """What `signalry play --json` prints."""
    about = {key: getattr(trials[0], key) for key in ("speaker", "listener", "game")}
    return about | {"trials": len(trials), "accuracy": trials.accuracy, "success": trials.success}
