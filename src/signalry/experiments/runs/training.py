"""Carries a run from its last checkpoint to its results."""

from math import isfinite
from time import monotonic

import torch

from signalry.analysis.evaluation import evaluate
from signalry.core import SignalryError, progress_bar
from signalry.core.device import using_threads
from signalry.core.random import stream
from signalry.experiments.config import Config
from signalry.experiments.folder import RunFolder
from signalry.experiments.runs.build import assemble
from signalry.experiments.runs.checkpoints import Progress, load_checkpoint, save_checkpoint
from signalry.experiments.runs.testing import run_test

SAVE_EVERY_SECONDS = 60
_READ_EVERY_STEPS = 25  # reading a loss makes a GPU wait


class Training:
    def __init__(self, folder: RunFolder, config: Config) -> None:
        """Reads all data and deals a game of each stage, so that bad input fails first."""
        self._folder, self._config = folder, config
        self._parts = parts = assemble(config)
        game = parts.game
        self._learner = parts.learner(config)
        self._validation = parts.arena("validation", config.seed)
        self._test = parts.arena("test", config.seed)
        for each in (self._learner.supply, self._validation.supply, self._test.supply):
            game.deal(each, range(1), stream(parts.machine.device))
        next(self._validation.play(range(1)))  # users' own agents may be at fault too
        self._progress = Progress()
        self._unread: list[torch.Tensor] = []

    def start(self) -> None:
        unseen = [concept.name for concept in self._parts.world.concepts if not concept.seen]
        facts = self._parts.machine.facts(self._config.threads)
        self._folder.start(self._config, facts | {"held_out": unseen})

    def complete(self) -> None:
        folder, config, pair = self._folder, self._config, self._parts.pair
        last = folder.checkpoint("last")
        # The first checkpoint is written before any metrics, so only then may it be absent.
        if last.exists() or folder.has_history:
            self._progress = load_checkpoint(last, config, pair, self._learner.optimiser)
        else:
            self._save()
        with using_threads(config.threads or folder.threads()):
            self._train()
            load_checkpoint(folder.checkpoint("best"), config, pair)
            folder.finish(*run_test(self._test, config))

    def _train(self) -> None:
        config, progress = self._config, self._progress
        saved_at = monotonic()
        label = f"train {config.game}"
        with progress_bar(label, config.steps, done=progress.step) as bar:
            while progress.step < config.steps:
                self._unread.append(self._learner.step(progress.step))
                progress.step += 1
                bar.reach(progress.step)
                due = progress.step % config.evaluation.validate_every == 0
                validating = due or progress.step == config.steps
                saving = validating or monotonic() - saved_at > SAVE_EVERY_SECONDS
                if saving or len(self._unread) == _READ_EVERY_STEPS:
                    self._read_losses()
                if validating:
                    bar.note(self._validate())
                if saving:
                    self._save()
                    saved_at = monotonic()

    def _read_losses(self) -> None:
        progress = self._progress
        for loss, accuracy in torch.stack(self._unread).tolist():
            progress.loss_sum += loss
            progress.accuracy_sum += accuracy
        self._unread.clear()
        weights = self._parts.pair.state_dict().values()
        finite = torch.stack([weight.isfinite().all() for weight in weights]).all()
        if not (isfinite(progress.loss_sum) and finite):
            raise SignalryError(
                f"the loss or the weights turned NaN or infinite by step {progress.step}; start "
                "again with a lower training.learning_rate. The last good checkpoint is "
                f"{self._folder.checkpoint('last')}"
            )

    def _validate(self) -> str:
        config, progress = self._config, self._progress
        games = config.evaluation.validation_games
        result, _ = evaluate(self._validation, games, games)
        steps = progress.step - (progress.history[-1]["step"] if progress.history else 0)
        training = {"loss": progress.loss_sum / steps, "accuracy": progress.accuracy_sum / steps}
        progress.history.append(
            {
                "step": progress.step,
                "games": progress.step * config.games_per_step,
                "training": training,
                "validation": result.model_dump(),
            }
        )
        progress.loss_sum = progress.accuracy_sum = 0.0
        halves = result.accuracy.model_dump(exclude={"all"}, exclude_none=True)
        score = sum(halves.values()) / len(halves)
        if progress.best_score is None or score >= progress.best_score:
            # Or the best would be whichever agents had felt the least of a pressure.
            progress.best_score = score if progress.step > self._learner.pressed_from else None
            best = self._folder.checkpoint("best")
            save_checkpoint(best, config, Progress(progress.step, score), self._parts.pair)
        # Both come before the last checkpoint: if that is lost, the replay writes them again.
        self._folder.write_history(progress.history)
        return ", ".join(f"{name} {value:.1%}" for name, value in halves.items())

    def _save(self) -> None:
        last, optimiser = self._folder.checkpoint("last"), self._learner.optimiser
        save_checkpoint(last, self._config, self._progress, self._parts.pair, optimiser)
