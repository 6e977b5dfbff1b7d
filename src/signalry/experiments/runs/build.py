"""Builds the machine, world, game and agents that a config describes."""

from dataclasses import dataclass
from functools import partial

from signalry.agents.emergent.pair import Pair
from signalry.agents.encoders.build import new_encoder
from signalry.analysis.play import Arena
from signalry.core.device import Machine
from signalry.experiments.config import Config
from signalry.experiments.runs.opening import open_world
from signalry.games.game import Game
from signalry.learning.end_to_end import Learner
from signalry.worlds.world import Stage, World


@dataclass(frozen=True)
class Assembly:
    machine: Machine
    world: World
    game: Game
    pair: Pair

    def learner(self, config: Config) -> Learner:
        settings = config.training
        supply = self.world.supply(
            "train",
            single_objects=self.game.single_objects,
            pool=settings.pool,
            hide_held_out=settings.hide_held_out,
        )
        return Learner(
            self.pair,
            self.game,
            supply,
            settings,
            self.machine,
            seed=config.seed,
            steps=config.steps,
        )

    def arena(self, stage: Stage, seed: int) -> Arena:
        return Arena(self.pair, self.game, self.world, stage, self.machine, seed)


def assemble(config: Config) -> Assembly:
    name = config.agents.encoder
    machine = Machine.choose(config.device, config.precision, large=name in ("conv4", "finetune"))
    share = float(config.game == "concept") if config.new_images is None else config.new_images
    new_images = int(share * config.set_size + 0.5)
    game = Game(config.game, config.set_size, new_images, config.forced_choice)
    world = open_world(config, game, machine.device)
    encoder = partial(new_encoder, name, world.shape, config.backbone)
    judges = config.training.teacher_loss > 0
    pair = Pair(
        config.agents, config.channel, config.coupling, encoder, seed=config.seed, judges=judges
    )
    pair.fingerprints.update(world.fingerprints)
    return Assembly(machine, world, game, pair.to(machine.device))
