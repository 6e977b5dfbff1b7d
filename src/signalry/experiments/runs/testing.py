"""Plays test games with a run's saved agents."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from signalry.analysis.evaluation import cross_play, evaluate
from signalry.analysis.evaluator import Evaluator
from signalry.core import SignalryError, progress_bar
from signalry.core.progress import Bar
from signalry.experiments.runs.config import MAX_GAMES, SAMPLE_FORMATS, RunConfig
from signalry.records.corpus import Corpus, write_xferbench
from signalry.records.evaluation import Evaluation
from signalry.records.trial import Trial, write_trials


def run_test(evaluator: Evaluator, config: RunConfig, checkpoint: str) -> tuple[Evaluation, Corpus]:
    games, messages = config.evaluation.test_games, config.evaluation.messages
    total = evaluator.available(max(games, messages) if config.channel.discrete else games)
    with progress_bar(f"test {config.game}", total) as bar:
        result, corpus = evaluate(evaluator, games, messages, bar.reach)
        if config.agents.teachers > 1 or config.agents.students > 1:
            bar.note("all pairs")
            result.cross_play = cross_play(evaluator, games)
    result.chosen_by = config.chosen_by if checkpoint == "best" else None
    return result, corpus


def write_sample(evaluator: Evaluator, count: int, out: Path, form: str) -> None:
    if form not in SAMPLE_FORMATS:
        raise SignalryError(f"format = {form!r:.60}: it should be 'jsonl' or 'xferbench'")
    channel = evaluator.channel
    if form == "xferbench" and not channel.discrete:
        raise SignalryError(
            f"xferbench needs symbols, and channel.kind = {channel.kind!r} has none"
        )
    if not 1 <= count <= MAX_GAMES:
        raise SignalryError(f"n = {count}: it should be from 1 to {MAX_GAMES:,}")
    if evaluator.available(count) < count:
        raise SignalryError(
            f"n = {count}, but the data has {evaluator.available(count)} test games"
        )

    def trials(bar: Bar) -> Iterator[Trial]:
        batches = (played.trials() for played in evaluator.play(range(count)))
        for done, trial in enumerate(chain.from_iterable(batches), 1):
            yield replace(trial, accuracy=trial.score)
            bar.reach(done)

    with progress_bar("sample", count) as bar:
        if form == "xferbench":
            write_xferbench(out, (trial.message for trial in trials(bar)))
        else:
            write_trials(out, trials(bar))
