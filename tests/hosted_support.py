"""What the tests of hosted models share."""

from pathlib import Path

import numpy as np

import signalry
from signalry.experiments.build import create_game, open_dataset
from signalry.experiments.players import open_player
from signalry.experiments.studies.config import StudyConfig
from support import TINY_STUDY

KEY = "sk-0123456789abcdef"
TABLE = {"world": "table", "data": Path(__file__).parents[1] / "examples/tableware.csv", "board": 4}


def listen(name, trials=3, **more):
    return signalry.play("simulated", name, trials=trials, **TABLE | more)


def seated(name, **more):
    """The player, its game, and a function that deals one board."""
    config = StudyConfig.resolve(None, TABLE)
    game = create_game(config, 4)
    dataset = open_dataset(config, game, None)
    deal, boards = game.dealer(dataset, held_out=False), np.random.default_rng(0)
    player = open_player("partner", name, config, dataset, game, **more)
    return player, game, dataset, lambda: deal(boards)


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def small_study(server):
    sizes = {"seed_trials": 4, "validation_trials": 2, "first_round": 10, "probe_trials": 4}
    settings = TINY_STUDY | TABLE | {"rounds": 1, "systems": ["baseline"], "partner": server.player}
    return settings | {"schedule": settings["schedule"] | sizes}
