"""The old way to a study's pictures."""

from typing import TYPE_CHECKING

from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.config import StudyConfig

if TYPE_CHECKING:
    from signalry.games.game import Game
    from signalry.worlds.dataset import Dataset


def plain_stimuli(config: StudyConfig) -> "Dataset | None":
    return None


def game_and_dataset(folder: StudyFolder, config: StudyConfig) -> tuple["Game", "Dataset"]:
    from signalry.experiments.build import create_game, open_dataset

    game = create_game(config)
    return game, open_dataset(config, game, folder if folder.started else None)
