"""The `signalry` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import signalry
from signalry.cli import analyze, learn, live, options, probes, report, sweep, tables
from signalry.cli.options import Config, Data, Json, Log, Overwrite, Resume, Seed, Set
from signalry.cli.study_tables import show_study
from signalry.studies.folder import StudyFolder

app = typer.Typer(
    help="Communication games, for studying how language arises and is learned.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Steps = Annotated[int | None, typer.Option(help="Updates of the weights.")]
SplitSeed = Annotated[int | None, typer.Option(help="Decides which concepts are held out.")]
OtherGame = Annotated[str | None, typer.Option(help="ref, setref or concept; the run's if unset.")]
Checkpoint = Annotated[str, typer.Option(help="best or last.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"signalry {signalry.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Where the runs go.")] = Path("runs/demo"),
    seed: Seed = None,
    split_seed: SplitSeed = None,
    steps: Steps = None,
    assignments: Set = None,
    overwrite: Overwrite = False,
) -> None:
    """Train Mu & Goodman's three games, and run a short study of coupled learning."""
    settings = options.settings(assignments, seed=seed, split_seed=split_seed, steps=steps)
    made = signalry.demo(out, overwrite=overwrite, progress=True, **settings)
    tables.show_demo(made.runs)
    show_study(made.study.results, brief=True)
    print(f"The runs are in {out}.")
    report.report([out], out / "report.html", title="Signalry demo")


@app.command()
def train(
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    world: Annotated[str | None, typer.Option(help="shapeworld, birds, folder or table.")] = None,
    game: Annotated[str | None, typer.Option(help="ref, setref or concept (the default).")] = None,
    recipe: Annotated[str | None, typer.Option(help="fast (the default), best or paper.")] = None,
    data: Data = None,
    config: Config = None,
    seed: Seed = None,
    split_seed: SplitSeed = None,
    steps: Steps = None,
    assignments: Set = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    log: Log = None,
    json: Json = False,
) -> None:
    """Train a teacher and a student, then test them."""
    settings = options.settings(
        assignments,
        world=world,
        game=game,
        recipe=recipe,
        data=data,
        seed=seed,
        split_seed=split_seed,
        steps=steps,
    )
    with options.resumable():
        run = signalry.train(
            out,
            config=config,
            resume=resume,
            overwrite=overwrite,
            log=log,
            progress=True,
            **settings,
        )
    tables.show_evaluation(run.results, json=json)


@app.command("eval")
def evaluate(
    run: Annotated[Path, typer.Argument(metavar="RUN|STUDY", help="A run's or study's folder.")],
    game: OtherGame = None,
    data: Data = None,
    test_games: Annotated[int | None, typer.Option(help="Games for accuracy.")] = None,
    messages: Annotated[int | None, typer.Option(help="Messages for language figures.")] = None,
    seed: Seed = None,
    checkpoint: Checkpoint = "best",
    device: Device = "auto",
    games: Annotated[Path | None, typer.Option(help="For a study: people's real games.")] = None,
    mauve: Annotated[bool, typer.Option("--mauve", help="For a study: add MAUVE.")] = False,
    json: Json = False,
) -> None:
    """Test a run's agents and measure their language, or show a study's results."""
    if StudyFolder(run).is_one:
        if {game, data, test_games, messages, seed} != {None} or (checkpoint, device) != (
            "best",
            "auto",
        ):
            raise signalry.SignalryError(
                f"{run} is a study, which takes --games, --mauve and --json"
            )
        show_study(signalry.Study(run).evaluate(games=games, mauve=mauve), json=json)
        return
    opened = signalry.Run(run)
    if games or mauve:
        raise signalry.SignalryError(f"--games and --mauve are for a study, and {run} is a run")
    result = opened.evaluate(
        game=game,
        data=data,
        test_games=test_games,
        messages=messages,
        seed=seed,
        checkpoint=checkpoint,
        device=device,
        progress=True,
    )
    tables.show_evaluation(result, json=json)


@app.command()
def sample(
    run: RunPath,
    out: Annotated[Path, typer.Option(help="The JSON Lines file to write.")],
    n: Annotated[int, typer.Option("-n", help="How many games.")] = 1000,
    format: Annotated[str, typer.Option(help="jsonl, or xferbench for messages alone.")] = "jsonl",
    game: OtherGame = None,
    data: Data = None,
    seed: Seed = None,
    checkpoint: Checkpoint = "best",
    device: Device = "auto",
) -> None:
    """Play test games, and write each with its boards, message and picks."""
    signalry.Run(run).sample(
        n,
        out,
        format=format,
        game=game,
        data=data,
        seed=seed,
        checkpoint=checkpoint,
        device=device,
        progress=True,
    )


app.command()(analyze.analyze)
app.command()(probes.acre)
app.command()(probes.lexicon)
app.command()(report.report)
app.command()(learn.learn)
app.command()(learn.fetch)
app.command()(sweep.sweep)
app.command()(live.serve)
app.command()(live.advance)
app.command()(live.deploy)
app.command()(live.export)
app.command()(live.forget)


def main() -> None:
    try:
        app(prog_name="signalry")
    except (signalry.SignalryError, OSError) as error:
        print(f"signalry: {error}", file=sys.stderr)
        sys.exit(2)
