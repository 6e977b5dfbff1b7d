"""The `play` command."""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer

import signalry
from signalry.cli import options
from signalry.cli.tables import show_play

_WHO = (
    "a run, a study or STUDY:SYSTEM, simulated, recorded, a vision-language model, "
    "a hosted model's URL#MODEL, or module:Class."
)

SendWordsTo = Annotated[
    str | None,
    typer.Option(metavar="HOST", help="Confirm that a model at this host may hear people's words."),
]


def play(
    speaker: Annotated[str, typer.Option(metavar="WHO", help=f"Who speaks: {_WHO}")],
    listener: Annotated[
        str, typer.Option(metavar="WHO", help="Who listens: any of those but recorded.")
    ],
    world: options.World = None,
    data: options.Data = None,
    encoding: options.Encoding = None,
    no_header: options.NoHeader = None,
    sheet: options.Sheet = None,
    game: options.Game = None,
    trials: Annotated[
        int | None, typer.Option(help="How many to play; if unset, 1,000 or all recorded ones.")
    ] = None,
    board: options.Board = None,
    repetitions: options.Repetitions = None,
    recorded: options.Recorded = None,
    send_words_to: SendWordsTo = None,
    greedy: Annotated[
        bool, typer.Option("--greedy", help="The speaker sends its likeliest symbols or words.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Decides the boards and every other draw.")] = 0,
    out: Annotated[Path | None, typer.Option(help="A folder to write the trials into.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace other players' results in that folder.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Play any speaker with any listener.

    By default they play in the world and the game that they learned.
    """
    played = signalry.play(**options.without(locals(), "json"), progress=True)
    result = played.summary()
    if json:
        print(dumps(result, indent=2))
    else:
        show_play(result)
