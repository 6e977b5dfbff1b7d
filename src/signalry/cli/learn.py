"""The `learn` command."""

from pathlib import Path
from typing import Annotated, get_args

import typer

import signalry
from signalry.cli import options
from signalry.cli.options import Config, Json, Log, Overwrite, Resume, Seed, Set
from signalry.cli.play import SendWordsTo
from signalry.cli.tables import show_study
from signalry.experiments.studies.config import StudyRecipe


def learn(
    out: Annotated[Path, typer.Option(help="The study's folder.")],
    world: options.World = None,
    data: options.Data = None,
    encoding: options.Encoding = None,
    no_header: options.NoHeader = None,
    sheet: options.Sheet = None,
    game: options.BoardGame = None,
    board: options.Board = None,
    partner: options.Partner = None,
    recorded: options.Recorded = None,
    repetitions: options.Repetitions = None,
    agent: options.Agent = None,
    recipe: Annotated[
        str | None,
        typer.Option(help=f"{options.either(get_args(StudyRecipe))}; fast if unset."),
    ] = None,
    systems: options.Systems = None,
    rounds: Annotated[
        int | None, typer.Option(help="Rounds of play and training; 4 if unset.")
    ] = None,
    seed_games: options.SeedGames = None,
    send_words_to: SendWordsTo = None,
    config: Config = None,
    seed: Seed = None,
    assignments: Set = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    log: Log = None,
    json: Json = False,
) -> None:
    """Train English-speaking models from game feedback.

    By default they play the ref game on ShapeWorld, with simulated partners.
    """
    with options.resumable():
        study = signalry.learn(**options.settings(**locals()), progress=True)
    show_study(study.results, json=json)
