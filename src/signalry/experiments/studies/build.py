"""Builds the game, dataset and model family of a study."""

from dataclasses import dataclass

from signalry.agents.language.agent import Family
from signalry.agents.language.compact import CompactFamily
from signalry.agents.language.idefics import IdeficsFamily
from signalry.agents.language.idefics_prompts import check_board
from signalry.agents.partners.recalling import split_descriptions
from signalry.core import SignalryError
from signalry.core.device import Machine
from signalry.core.random import numpy_stream
from signalry.experiments.build import create_game, on_this_machine, open_dataset
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.config import StudyConfig
from signalry.games.game import Game
from signalry.metrics.wording import vocabulary
from signalry.worlds.dataset import Dataset


@dataclass(frozen=True)
class StudyParts:
    config: StudyConfig
    game: Game
    dataset: Dataset
    machine: Machine
    family: Family


def build_study(
    config: StudyConfig, shown: Dataset | None = None, begun: StudyFolder | None = None
) -> StudyParts:
    """With `shown`, its models play on that dataset's items in place of their own."""
    game = create_game(config)
    dataset = open_dataset(config, game, begun)
    family: Family
    if not config.recorded:
        _check_boards(config, game, dataset)
    if config.agent == "compact":
        machine = Machine.choose("cpu", "float32", large=False)
        described = split_descriptions(dataset.crowd_descriptions).texts()
        family = CompactFamily(
            dataset,
            config.compact,
            config.backbone,
            many_picks=game.many_picks,
            shown=shown,
            usual_words=sorted(vocabulary(described)),
        )
    else:
        machine = Machine.choose(config.device, config.precision, large=True)
        items = shown or dataset
        image = items.picture if config.vision.close_up else items.image
        family = IdeficsFamily(
            config.agent, image, config.lora, machine, config.vision, many_picks=game.many_picks
        )
    return StudyParts(config, game, dataset, machine, family)


def _check_boards(config: StudyConfig, game: Game, dataset: Dataset) -> None:
    """Deals one trial, so that what cannot be played is refused before a model loads."""
    first = game.dealer(dataset, held_out=True)(numpy_stream())
    if len(first.speaker_board) != len(first.listener_board):
        raise SignalryError(
            f"{game.title} deals the two players boards of different sizes; in a study one model "
            "learns both roles, so make them equal"
        )
    if config.agent != "compact" and config.vision.prompts != "literal":
        check_board(len(first.speaker_board))


def load_study(
    folder: StudyFolder, config: StudyConfig, shown: Dataset | None = None
) -> StudyParts:
    """Builds an existing study, and refuses changed items, which its models would misread."""
    parts = build_study(on_this_machine(config, folder.config()), shown, folder)
    if folder.manifest().get("items") not in (None, parts.dataset.content_hash()):
        raise SignalryError(
            f"the study at {folder.path} began with other items than {parts.dataset.source} has "
            "now, so its split would differ; put them back, or start a new study"
        )
    return parts
