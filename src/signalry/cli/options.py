"""Options that several commands share, and their translation into settings."""

import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from signalry.core import SignalryError, merge

RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
TestGames = Annotated[int | None, typer.Option(help="Games for accuracy.")]
Data = Annotated[Path | None, typer.Option(help="The world's folder, archive or table.")]
Seed = Annotated[int | None, typer.Option(help="Decides every random draw.")]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings.")]
Resume = Annotated[bool, typer.Option("--resume", help="Continue what is there.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what was trained there.")]
Log = Annotated[str | None, typer.Option(help="Also log to tensorboard or wandb.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any setting, as in channel.kind=reinforce."),
]


# Of a study.
StudyWorld = Annotated[str | None, typer.Option(help="shapeworld (the default) or tangrams.")]
StudyData = Annotated[Path | None, typer.Option(help="KiloGram's folder, if not fetched.")]
StudyGame = Annotated[str | None, typer.Option(help="ref (the default), setref or concept.")]
Agent = Annotated[str | None, typer.Option(help="compact, or an Idefics-family model.")]
Systems = Annotated[str | None, typer.Option(help="Of full,no-ji,no-ds,baseline.")]
SeedGames = Annotated[Path | None, typer.Option(help="Real games to start from.")]


# How to read a file of messages.
Message = Annotated[str | None, typer.Option(metavar="COL", help="The column of messages.")]
Meaning = Annotated[
    list[str] | None, typer.Option(metavar="COL[,COL...]", help="The columns of meanings.")
]
Group = Annotated[str | None, typer.Option(metavar="COL", help="Also for each value of it.")]
Symbols = Annotated[str | None, typer.Option(help="numbers, words or letters.")]
EndMark = Annotated[str | None, typer.Option(metavar="SYMBOL", help="The end mark.")]

# Arguments of the Python calls, which `--set` must not reach.
_NOT_SETTINGS = {"out", "config", "resume", "overwrite", "log", "progress"}


def settings(assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    given = {name: value for name, value in flags.items() if value is not None}
    return merge(*map(_assignment, assignments or []), given)


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. The same command with --resume goes on.", file=sys.stderr)
        raise


def _assignment(text: str) -> dict[str, Any]:
    key, equals, written = (part.strip() for part in text.partition("="))
    names = key.split(".")
    if not equals or len(names) > 2 or names[0] in _NOT_SETTINGS:
        raise SignalryError(f"--set {text!r:.60} should be a setting and a value, like steps=500")
    try:
        value = tomllib.loads(f"value = {written}")["value"]
    except (ValueError, RecursionError):
        value = written  # a word needs no quotes
    return {key: value} if len(names) == 1 else {names[0]: {names[1]: value}}
