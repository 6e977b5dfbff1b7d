"""The commands of coupled learning."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import signalry
from signalry.cli import options
from signalry.cli.options import Config, Json, Log, Overwrite, Resume, Seed, Set
from signalry.cli.study_tables import show_study


def learn(
    out: Annotated[Path, typer.Option(help="The study's folder.")],
    world: Annotated[str | None, typer.Option(help="shapeworld (the default) or tangrams.")] = None,
    data: Annotated[Path | None, typer.Option(help="KiloGram's folder, if not fetched.")] = None,
    game: Annotated[str | None, typer.Option(help="ref (the default), setref or concept.")] = None,
    agent: Annotated[str | None, typer.Option(help="compact, or an Idefics-family model.")] = None,
    recipe: Annotated[str | None, typer.Option(help="fast (the default) or paper.")] = None,
    systems: Annotated[str | None, typer.Option(help="Of full,no-ji,no-ds,baseline.")] = None,
    rounds: Annotated[int | None, typer.Option(help="4 if unset.")] = None,
    seed_games: Annotated[Path | None, typer.Option(help="Real games to start from.")] = None,
    config: Config = None,
    seed: Seed = None,
    assignments: Set = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    log: Log = None,
    json: Json = False,
) -> None:
    """Have systems play in English with simulated partners, and learn from the outcomes."""
    settings = options.settings(
        assignments,
        world=world,
        data=data,
        game=game,
        agent=agent,
        recipe=recipe,
        systems=systems,
        rounds=rounds,
        seed_games=seed_games,
        seed=seed,
    )
    with options.resumable():
        study = signalry.learn(
            out,
            config=config,
            resume=resume,
            overwrite=overwrite,
            log=log,
            progress=True,
            **settings,
        )
    show_study(study.results, json=json)


def fetch(name: Annotated[str, typer.Argument(metavar="DATA", help="kilogram or birds.")]) -> None:
    """Download a data set into your cache, and verify it."""
    from signalry.studies.fetching import terms

    print(signalry.fetch(name, progress=True))
    print(terms(name), file=sys.stderr)
