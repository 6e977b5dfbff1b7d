"""Runs, as Python users meet them. Torch loads only when agents are needed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from signalry.core import Location, showing_progress
from signalry.experiments.config import Config, EvaluationSettings, resolve
from signalry.experiments.folder import RunFolder, check_not_stored
from signalry.records.acre import Acre
from signalry.records.corpus import Corpus
from signalry.records.evaluation import Evaluation
from signalry.records.lexicon import Interpretation, Lexicon


class Run:
    """A run's folder, opened for reading."""

    def __init__(self, path: Location) -> None:
        self.path = Path(path)
        self._folder = RunFolder(self.path)
        self._config = self._folder.config()

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, resolved."""
        return self._config.model_dump()

    @property
    def history(self) -> list[dict[str, Any]]:
        """One row for each validation so far."""
        return self._folder.history() if self._folder.has_history else []

    @property
    def results(self) -> Evaluation:
        """The test of the best checkpoint that ended the run."""
        return self._folder.results()

    @property
    def corpus(self) -> Corpus:
        """The messages of that test."""
        return self._folder.corpus()

    def evaluate(
        self,
        *,
        game: str | None = None,
        data: Location | None = None,
        test_games: int | None = None,
        messages: int | None = None,
        seed: int | None = None,
        checkpoint: str = "best",
        device: str = "auto",
        progress: bool = False,
    ) -> Evaluation:
        """Tests the agents: by default as the run did, or on another game or other data."""
        sizes = _given(test_games=test_games, messages=messages)
        config = config_for_test(
            self._config, game=game, data=data, seed=seed, device=device, **sizes
        )
        from signalry.core.device import using_threads
        from signalry.experiments.runs.testing import open_arena, run_test

        with showing_progress(progress), using_threads(config.threads):
            arena = open_arena(self._folder, checkpoint, config)
            return run_test(arena, config)[0]

    def sample(
        self,
        n: int,
        out: Location,
        *,
        format: str = "jsonl",
        game: str | None = None,
        data: Location | None = None,
        seed: int | None = None,
        checkpoint: str = "best",
        device: str = "auto",
        progress: bool = False,
    ) -> None:
        """Plays `n` test games and writes them to `out` as JSON Lines.

        With `format="xferbench"`, each line is a message alone, as an array of integers.
        """
        config = config_for_test(self._config, game=game, data=data, seed=seed, device=device)
        check_not_stored(Path(out))
        from signalry.experiments.runs.testing import open_arena, write_sample

        with showing_progress(progress):
            arena = open_arena(self._folder, checkpoint, config)
            write_sample(arena, n, Path(out), format)

    def acre(
        self,
        *,
        steps: int | None = None,
        test_games: int | None = None,
        seed: int | None = None,
        device: str = "auto",
        progress: bool = False,
    ) -> Acre:
        """Rebuilds compound concepts' messages from their parts, and has the student play them.

        The result is also kept in the run's folder, where `report` finds it.
        """
        config = config_for_test(self._config, test_games=test_games, seed=seed, device=device)
        from signalry.experiments.runs.probing import run_acre

        with showing_progress(progress):
            return run_acre(self._folder, config, steps=steps)

    def lexicon(self) -> Lexicon:
        """Which symbols go with which colour, shape or operator in the run's corpus."""
        from signalry.experiments.runs.probing import run_lexicon

        return run_lexicon(self._folder)

    def interpret(self, message: str | Sequence[int], *, device: str = "auto") -> Interpretation:
        """What the student picks on hearing `message`, such as "2 9 4" or [2, 9, 4]."""
        config = config_for_test(self._config, device=device)
        from signalry.experiments.runs.probing import run_interpretation

        return run_interpretation(self._folder, config, message)


def config_for_test(
    trained: Config,
    *,
    game: str | None = None,
    data: Location | None = None,
    test_games: int | None = None,
    messages: int | None = None,
    **others: Any,
) -> Config:
    """A run's config, changed for a test. What is None stays as it was."""
    whole = EvaluationSettings().model_dump() if data else {}  # files are played to the end
    sizes = whole | _given(test_games=test_games, messages=messages)
    changes = _given(data=data, evaluation=sizes, **others)
    if game not in (None, trained.game):
        changes |= {"game": game, "new_images": None, "forced_choice": False}
    return resolve(None, changes, trained)


def train(
    out: Location,
    *,
    config: Location | None = None,
    resume: bool = False,
    overwrite: bool = False,
    log: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Trains a teacher and a student in the folder `out`, then tests the best checkpoint.

    `settings` win over the TOML file `config`, which wins over the recipe. A table of
    settings is a dict, as in `channel={"kind": "reinforce"}`. `log` is "tensorboard" or "wandb".
    """
    folder = RunFolder(Path(out))
    stored = folder.config() if resume else None
    resolved = resolve(Path(config) if config else None, settings, stored)
    if folder.needs_work(resolved, resume=resume, overwrite=overwrite):
        from signalry.experiments.runs.training import Training

        with showing_progress(progress):
            folder.carry_out(
                Training(folder, resolved),
                resume=resume,
                overwrite=overwrite,
                log=log,
            )
    return Run(out)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
