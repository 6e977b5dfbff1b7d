"""Plays test games with a run's saved agents."""

from collections.abc import Iterator
from pathlib import Path

from signalry.analysis.evaluation import evaluate
from signalry.analysis.play import Arena
from signalry.core import SignalryError, progress_bar
from signalry.core.progress import Bar
from signalry.experiments.config import MAX_GAMES, Config
from signalry.experiments.folder import RunFolder
from signalry.experiments.runs.build import assemble
from signalry.experiments.runs.checkpoints import load_checkpoint
from signalry.records.corpus import Corpus, write_xferbench
from signalry.records.evaluation import Evaluation
from signalry.records.trial import Trial, write_trials


class UnavailableError(SignalryError):
    """A run's data, backbone or own classes cannot be had here, though its folder is whole."""


def open_arena(folder: RunFolder, checkpoint: str, config: Config) -> Arena:
    """The run's agents, set to play the test games of `config`."""
    if checkpoint not in ("best", "last"):
        raise SignalryError(f"checkpoint = {checkpoint!r}: it should be 'best' or 'last'")
    if not (folder.has_history or folder.checkpoint(checkpoint).exists()):
        raise SignalryError(
            f"the run at {folder.path} has no {checkpoint} checkpoint yet; --resume continues it"
        )
    try:
        parts = assemble(config)
    except SignalryError as error:
        raise UnavailableError(str(error)) from error
    load_checkpoint(folder.checkpoint(checkpoint), folder.config(), parts.pair)
    return parts.arena("test", config.seed)


def run_test(arena: Arena, config: Config) -> tuple[Evaluation, Corpus]:
    games, messages = config.evaluation.test_games, config.evaluation.messages
    total = arena.available(max(games, messages) if config.channel.discrete else games)
    with progress_bar(f"test {config.game}", total) as bar:
        return evaluate(arena, games, messages, bar.reach)


def write_sample(arena: Arena, count: int, out: Path, form: str) -> None:
    if form not in ("jsonl", "xferbench"):
        raise SignalryError(f"format = {form!r:.60}: it should be 'jsonl' or 'xferbench'")
    channel = arena.pair.teacher.channel.settings
    if form == "xferbench" and not channel.discrete:
        raise SignalryError(
            f"xferbench needs symbols, and channel.kind = {channel.kind!r} has none"
        )
    if not 1 <= count <= MAX_GAMES:
        raise SignalryError(f"n = {count}: it should be from 1 to {MAX_GAMES:,}")
    if arena.available(count) < count:
        raise SignalryError(f"n = {count}, but the data has {arena.available(count)} test games")

    def trials(bar: Bar) -> Iterator[Trial]:
        for done, trial in enumerate(arena.trials(range(count)), 1):
            yield trial
            bar.reach(done)

    with progress_bar("sample", count) as bar:
        if form == "xferbench":
            write_xferbench(out, (trial.message for trial in trials(bar)))
        else:
            write_trials(out, trials(bar))
