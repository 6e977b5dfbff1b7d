"""The `signalry` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import signalry
from signalry.cli import analyze, options, probes, report, tables
from signalry.cli.options import Data, Json, Seed, Set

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
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what was trained there.")]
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
    """Train the three games, and compare their languages with Mu & Goodman's."""
    settings = options.settings(assignments, seed=seed, split_seed=split_seed, steps=steps)
    tables.show_demo(signalry.demo(out, overwrite=overwrite, progress=True, **settings))
    print(f"The runs are in {out}.")
    report.report([out], out / "report.html", title="Signalry demo")


@app.command()
def train(
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    world: Annotated[str | None, typer.Option(help="shapeworld.")] = None,
    game: Annotated[str | None, typer.Option(help="ref, setref or concept (the default).")] = None,
    recipe: Annotated[str | None, typer.Option(help="fast (the default) or paper.")] = None,
    data: Data = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings.")] = None,
    seed: Seed = None,
    split_seed: SplitSeed = None,
    steps: Steps = None,
    assignments: Set = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run there.")] = False,
    overwrite: Overwrite = False,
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
    try:
        run = signalry.train(
            out, config=config, resume=resume, overwrite=overwrite, progress=True, **settings
        )
    except KeyboardInterrupt:
        print("Stopped. The same command with --resume goes on.", file=sys.stderr)
        raise
    tables.show_evaluation(run.results, json=json)


@app.command("eval")
def evaluate(
    run: RunPath,
    game: OtherGame = None,
    data: Data = None,
    test_games: Annotated[int | None, typer.Option(help="Games for accuracy.")] = None,
    messages: Annotated[int | None, typer.Option(help="Messages for language figures.")] = None,
    seed: Seed = None,
    checkpoint: Checkpoint = "best",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Test a run's agents, and measure their language."""
    result = signalry.Run(run).evaluate(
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


def main() -> None:
    try:
        app(prog_name="signalry")
    except signalry.SignalryError as error:
        print(f"signalry: {error}", file=sys.stderr)
        sys.exit(2)
