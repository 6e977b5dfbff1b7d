"""Builds the game, dataset and agents of a run, with new weights or with its saved ones."""

from dataclasses import dataclass, replace
from functools import partial

from signalry.agents.emergent.agent import EmergentAgent
from signalry.agents.emergent.pair import Pair
from signalry.agents.encoders.build import image_side, new_encoder
from signalry.analysis.evaluator import Evaluator
from signalry.core import SignalryError
from signalry.core.device import Machine
from signalry.experiments.build import create_game, on_this_machine, open_dataset
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.checkpoints import load_checkpoint
from signalry.experiments.runs.config import RunConfig
from signalry.games.game import Game
from signalry.games.settings import ONLY_FOR_RUNS
from signalry.learning.end_to_end import Learner
from signalry.learning.objectives import own_objective
from signalry.worlds.concepts.scheme import Stage
from signalry.worlds.dataset import Dataset
from signalry.worlds.inputs.sources import InputSpec

MAX_PIXELS_PER_PASS = 2**28  # 3 GB before the encoder has begun


class UnavailableError(SignalryError):
    """A run's data, backbone or own classes cannot be loaded here, though its folder is intact."""


@dataclass(frozen=True)
class RunParts:
    config: RunConfig
    game: Game
    dataset: Dataset
    agent: EmergentAgent

    def learner(self, earlier_steps: int = 0) -> Learner:
        config = self.config
        return Learner(
            self.agent,
            self.game,
            self.dataset,
            config.training,
            seed=config.seed,
            steps=config.steps,
            objectives=list(map(own_objective, config.objectives)),
            earlier_steps=earlier_steps,
            taught=bool(config.init) and config.freeze != "student",
        )

    def evaluator(self, stage: Stage = "test", *, pooled: bool = True) -> Evaluator:
        """Unless it is `pooled`, its games are for looking at the listener's boards one by one."""
        config = self.config
        if not pooled and self.agent.pair.answers:
            raise SignalryError(ONLY_FOR_RUNS)
        pool = config.evaluation.pool if pooled and config.draws_images else 0
        return Evaluator(self.agent, self.game, self.dataset, stage, config.seed, pool)


def build_run(
    config: RunConfig, begun: RunFolder | None = None, earlier: RunFolder | None = None
) -> RunParts:
    """With new weights. The split is that of `begun`, its own folder, or of its `earlier` run."""
    config = on_this_machine(config, begun.config()) if begun else config
    name = config.agents.encoder
    machine = Machine.choose(config.device, config.precision, large=config.has_large_layers)
    game = create_game(config)
    dataset = open_dataset(config, game, begun, earlier)
    # Their matrices are large, and of sizes that recur.
    convolves = dataset.drawn and name in ("conv3", "conv3-grid", "conv4")
    machine = replace(machine, onednn=convolves and not config.agents.shortcuts)
    fingerprints = dataset.fingerprints()  # raises if the world has no concepts for this game
    side = image_side(name, config.backbone)
    spec = InputSpec(side, config.backbone, config.augment, machine.device)
    encoder = partial(new_encoder, name, dataset.inputs(spec).shape, config.backbone)
    count = config.board_size * config.training.batch
    if side and not dataset.drawn and count * side**2 > MAX_PIXELS_PER_PASS:
        raise SignalryError(
            f"these settings put {count:,} images of side {side} in a pass, and the limit is "
            f"{MAX_PIXELS_PER_PASS // side**2:,}; lower training.batch and raise training.passes"
        )
    answers = game.answers(dataset)
    pair = Pair(
        config.agents,
        config.channel,
        config.coupling,
        encoder,
        seed=config.seed,
        judges=config.training.teacher_loss > 0 and not answers,
        answers=answers,
        freeze=config.freeze,
    )
    pair.fingerprints.update(fingerprints)
    agent = EmergentAgent(pair.to(machine.device), spec, machine, greedy=config.evaluation.greedy)
    return RunParts(config, game, dataset, agent)


def load_run(folder: RunFolder, config: RunConfig, checkpoint: str = "best") -> RunParts:
    """The run's saved agents, set to play the games of `config`."""
    if checkpoint not in ("best", "last"):
        raise SignalryError(f"checkpoint = {checkpoint!r}: it should be 'best' or 'last'")
    if not (folder.has_history or folder.checkpoint(checkpoint).exists()):
        raise SignalryError(
            f"the run at {folder.path} has no {checkpoint} checkpoint yet; --resume continues it"
        )
    try:
        parts = build_run(config, folder)
    except SignalryError as error:
        raise UnavailableError(str(error)) from error
    load_checkpoint(folder.checkpoint(checkpoint), folder.config(), parts.agent.pair)
    return parts
