"""`play` for Python users: any speaker with any listener."""

import json
from contextlib import suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pydantic import Field

from signalry.core import (
    Format,
    Location,
    Settings,
    SignalryError,
    parse,
    replacing,
    showing_progress,
    warn,
)
from signalry.core.code import named
from signalry.core.files import locked
from signalry.experiments.folders import check_not_stored
from signalry.games.settings import MAX_BOARD, MAX_REPETITIONS
from signalry.records.study_results import RECORDED
from signalry.records.trial import Trials, is_person, write_trials

FORMAT = Format("play", 1)
MAX_PLAYED = 1_000_000
USUAL_TRIALS = 1000


class MatchSettings(Settings):
    trials: int | None = Field(ge=1, le=MAX_PLAYED)
    repetitions: int | None = Field(ge=1, le=MAX_REPETITIONS)
    recorded: str | None
    board: int | None = Field(ge=2, le=MAX_BOARD)
    seed: int = Field(ge=0, lt=2**63)
    greedy: bool = False


def play(
    speaker: Any,
    listener: Any,
    *,
    world: Any = None,
    data: Location | None = None,
    encoding: str | None = None,
    no_header: bool | None = None,
    sheet: str | None = None,
    game: Any = None,
    trials: int | None = None,
    board: int | None = None,
    repetitions: int | None = None,
    recorded: Location | None = None,
    greedy: bool = False,
    seed: int = 0,
    out: Location | None = None,
    progress: bool = False,
) -> Trials:
    """Plays `trials` games between two players, 1,000 if unset, and returns their records.

    A player is a Run, a Study, the path of either, "STUDY:SYSTEM", "simulated", a vision-language
    model, a hosted one ("URL#MODEL"), or your own Player: an instance, a class or "module:Class".
    The speaker "recorded" is the people in the games at `recorded`, or else in a study's own.
    The world and the game are those of the first study among the two, or else of the first run, or
    else ShapeWorld's ref game. With `repetitions`, each pair names a board's items that many times.
    With `greedy`, a model that speaks sends its likeliest symbol or token at each position.
    `encoding`, `no_header` and `sheet` are the settings that say how tables are read.
    With `out`, the trials and their means are also written into that folder.
    """
    sizes = {"trials": trials, "board": board, "repetitions": repetitions, "seed": seed}
    others = {"recorded": recorded and fspath(recorded), "greedy": greedy}
    settings = parse(MatchSettings, sizes | others, "play")
    names = dict(zip(("speaker", "listener"), named([speaker, listener]), strict=True))
    for role, name in names.items():
        if not isinstance(name, str | PathLike):
            raise SignalryError(
                f"{role} = {name!r:.60}: derive its class from signalry.custom.Player"
            )
    _check_recorded(names, settings)
    if out is not None:
        _check_out(Path(out), recorded)
    from signalry.experiments.match import Match

    table = {"encoding": encoding, "no_header": no_header, "sheet": sheet}
    given = {"world": world, "data": data, "game": game} | table
    changes = {key: value for key, value in given.items() if value is not None}
    with showing_progress(progress):
        played = Match(names, changes, settings).play()
    if out is not None:
        # Both files are written before either is replaced, so that they are from one game.
        with locked(Path(out)), replacing(Path(out) / "play.json") as file:
            file.write(json.dumps(FORMAT.stamp | summary(played), indent=2).encode() + b"\n")
            file.flush()
            write_trials(Path(out) / "trials.jsonl", played)
    return played


def _check_out(out: Path, recorded: Location | None) -> None:
    """Only what an earlier `play` wrote there may be replaced."""
    trials, figures = out / "trials.jsonl", out / "play.json"
    if out.exists() and not out.is_dir():
        raise SignalryError(f"--out {out} is a file; name a folder")
    check_not_stored(trials, inputs=[("recorded", Path(recorded))] if recorded else [])
    with suppress(OSError, ValueError, SignalryError):
        FORMAT.check(json.loads(figures.read_bytes()), figures)
        return
    for path in filter(Path.exists, (trials, figures)):
        raise SignalryError(f"{out} holds a {path.name} that `play` did not write; name another")


def _check_recorded(names: dict[str, Any], settings: MatchSettings) -> None:
    if names["listener"] == RECORDED:
        raise SignalryError("recorded people cannot answer a new message, so they can only speak")
    if names["speaker"] != RECORDED:
        if settings.recorded:
            raise SignalryError("--recorded holds what its people said; add --speaker recorded")
    elif settings.board or settings.repetitions:
        warn("board and repetitions have no effect: the recorded games decide the trials")


def summary(trials: Trials) -> dict[str, Any]:
    """What `signalry play --json` prints."""
    from signalry.analysis.conventions import by_repetition

    first = trials[0]
    figures = {"accuracy": trials.accuracy, "success": trials.success}
    return {
        "speaker": RECORDED if is_person(first.speaker) else first.speaker,
        "listener": first.listener,
        "game": first.game,
        "trials": len(trials),
        "errors": trials.errors,
        **figures,
        "by_repetition": [row.model_dump() for row in by_repetition(trials)],
        "undefined": {k: "every trial was an error" for k, v in figures.items() if v is None},
    }
