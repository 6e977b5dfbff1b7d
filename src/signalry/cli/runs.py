"""The commands that train and test emergent agents."""

from pathlib import Path
from typing import Annotated, get_args

import typer

import signalry
from signalry.cli import options, report, tables
from signalry.cli.options import (
    Config,
    Data,
    Device,
    Json,
    Log,
    Overwrite,
    Resume,
    RunPath,
    Seed,
    Set,
    TestGames,
)
from signalry.cli.tables import show_study
from signalry.core import warn
from signalry.experiments.folders import StudyFolder
from signalry.experiments.runs.config import SAMPLE_FORMATS, RunRecipe

Steps = Annotated[int | None, typer.Option(help="How many times to update the weights.")]
SplitSeed = Annotated[int | None, typer.Option(help="Decides which concepts are held out.")]
OtherGame = Annotated[str | None, typer.Option(help="The game to play, if not the run's own.")]
Checkpoint = Annotated[str, typer.Option(help="Which saved weights to use: best or last.")]
Greedy = Annotated[
    bool | None,
    typer.Option(
        "--greedy/--sampled", help="Send the likeliest symbols, or sample; as in the run if unset."
    ),
]


def demo(
    out: Annotated[Path, typer.Option(help="Where the runs go.")] = Path("runs/demo"),
    seed: Seed = None,
    split_seed: SplitSeed = None,
    steps: Steps = None,
    assignments: Set = None,
    overwrite: Overwrite = False,
) -> None:
    """Train three games and a short study, and write a report.

    The games are Mu & Goodman's, and the study is of coupled learning.
    """
    made = signalry.demo(**options.settings(**locals()), progress=True)
    tables.show_demo(made.runs)
    show_study(made.study.results, brief=True)
    print(f"The runs are in {out}.")
    page, title = out / "report.html", "Signalry demo"
    if page.is_file() and f"<title>{title}</title>".encode() not in page.read_bytes():
        warn(f"{page} is not the demo's, so it is kept; `signalry report` writes one elsewhere")
    else:
        report.report([out], page, title=title)


def train(
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    world: options.World = None,
    game: options.Game = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            help=f"The settings to start from: {options.either(get_args(RunRecipe))}. The default "
            "is plain on ShapeWorld, and features elsewhere."
        ),
    ] = None,
    data: Data = None,
    encoding: options.Encoding = None,
    no_header: options.NoHeader = None,
    sheet: options.Sheet = None,
    config: Config = None,
    seed: Seed = None,
    split_seed: SplitSeed = None,
    steps: Steps = None,
    init: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN",
            help="Start from a finished run's settings and weights. With --freeze, the "
            "other role starts untrained.",
        ),
    ] = None,
    freeze: Annotated[
        str | None,
        typer.Option(help="The role that does not learn: teacher or student."),
    ] = None,
    assignments: Set = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    log: Log = None,
    json: Json = False,
) -> None:
    """Train a teacher and a student, then test them.

    By default they play the concept game on ShapeWorld.
    """
    settings = options.settings(**locals())
    with options.resumable():
        run = signalry.train(**settings, progress=True)
    tables.show_evaluation(run.results, json=json)


def evaluate(
    run: Annotated[Path, typer.Argument(metavar="RUN|STUDY", help="A run's or study's folder.")],
    game: OtherGame = None,
    data: Data = None,
    encoding: options.Encoding = None,
    no_header: options.NoHeader = None,
    sheet: options.Sheet = None,
    test_games: TestGames = None,
    messages: Annotated[int | None, typer.Option(help="How many messages to measure.")] = None,
    greedy: Greedy = None,
    seed: Seed = None,
    checkpoint: Checkpoint = "best",
    device: Device = "auto",
    games: Annotated[Path | None, typer.Option(help="Test a study's models on real games.")] = None,
    mauve: Annotated[bool, typer.Option("--mauve", help="For a study: add MAUVE.")] = False,
    json: Json = False,
) -> None:
    """Show a run's or a study's results, or test it again.

    A run's agents are tested again if you give other settings than those of its own test.
    """
    for_runs = options.without(locals(), "run", "games", "mauve", "json")
    if StudyFolder(run).exists:
        reading = {name: for_runs.pop(name) for name in ("encoding", "sheet") if games}
        if not set(for_runs.values()) <= {None, "best", "auto"}:
            raise signalry.SignalryError(
                f"{run} is a study, which takes --games, --mauve and --json"
            )
        show_study(signalry.Study(run).evaluate(games=games, mauve=mauve, **reading), json=json)
        return
    opened = signalry.Run(run)
    if games or mauve:
        raise signalry.SignalryError(f"--games and --mauve are for a study, and {run} is a run")
    tables.show_evaluation(opened.evaluate(**for_runs, progress=True), json=json)


def sample(
    run: RunPath,
    out: Annotated[Path, typer.Option(help="The JSON Lines file to write.")],
    n: Annotated[int, typer.Option("-n", help="How many games.")] = 1000,
    format: Annotated[
        str,
        typer.Option(help=f"{options.either(SAMPLE_FORMATS)}; xferbench has only messages."),
    ] = "jsonl",
    greedy: Greedy = None,
    game: OtherGame = None,
    data: Data = None,
    encoding: options.Encoding = None,
    no_header: options.NoHeader = None,
    sheet: options.Sheet = None,
    seed: Seed = None,
    checkpoint: Checkpoint = "best",
    device: Device = "auto",
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write a run's test games, with boards, messages and picks."""
    signalry.Run(run).sample(**options.without(locals(), "run"), progress=True)
