"""The `signalry` command: its subcommands, and how errors end it."""

import sys
import warnings
from typing import Annotated

import typer

import signalry
from signalry.cli import analyze, compare, fetch, learn, live, play, probes, report, runs, sweep

app = typer.Typer(
    help="Communication games, for studying how language arises and is learned.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


app.command()(runs.demo)
app.command()(runs.train)
app.command("eval")(runs.evaluate)
app.command()(runs.sample)
app.command()(analyze.analyze)
app.command()(compare.compare)
app.command()(probes.acre)
app.command()(probes.lexicon)
app.command()(report.report)
app.command()(learn.learn)
app.command()(play.play)
app.command()(fetch.fetch)
app.command()(sweep.sweep)
app.command()(live.serve)
app.command()(live.advance)
app.command()(live.deploy)
app.command()(live.export)
app.command()(live.forget)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"signalry: warning: {message}", file=sys.stderr)


def main() -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", signalry.SignalryWarning)
            warnings.showwarning = _show_warning
            app(prog_name="signalry")
    except (signalry.SignalryError, OSError) as error:
        print(f"signalry: {error}", file=sys.stderr)
        sys.exit(2)
