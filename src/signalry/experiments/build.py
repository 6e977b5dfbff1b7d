"""Makes the game and the dataset that a config names, for runs, studies and `play` alike."""

from dataclasses import replace

from signalry.core import SignalryError, code, warn
from signalry.core.code import is_own
from signalry.core.device import is_usable
from signalry.experiments.config import ExperimentConfig
from signalry.experiments.folder import C
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.studies.config import StudyConfig
from signalry.games.game import Game
from signalry.games.reconstruction import ReconstructionGame
from signalry.games.reference import ReferenceGame
from signalry.games.sets import SetGame
from signalry.games.settings import ONLY_FOR_RUNS, RECONSTRUCTION, USUAL_BOARD
from signalry.worlds.concepts.scheme import Split
from signalry.worlds.dataset import Dataset
from signalry.worlds.registry import FREQUENCIES
from signalry.worlds.world import create_world


def on_this_machine(config: C, stored: ExperimentConfig) -> C:
    """What was trained on a GPU can be used without one. A device that is asked for anew cannot."""
    if config.device != stored.device or is_usable(config.device):
        return config
    warn(f"device = {stored.device!r} is not available here, so the best one that is will be used")
    return config.model_copy(update={"device": "auto"})


def create_game(config: ExperimentConfig, board: int | None = None) -> Game:
    """With `board`, the ref game has one pick, and half of a set game's places are targets."""
    if is_own(config.game):
        return code.create("game", config.game, Game)
    if config.game == RECONSTRUCTION:
        if not isinstance(config, RunConfig):
            raise SignalryError(ONLY_FOR_RUNS)
        if board:
            raise SignalryError("the reconstruction game has no board; leave out board")
        return ReconstructionGame()
    share, size = float(config.game == "concept"), config.set_size
    many_picks = False
    if isinstance(config, RunConfig):
        share = share if config.new_images is None else config.new_images
        many_picks = not (config.forced_choice or board)
    elif isinstance(config, StudyConfig):
        board = board or config.board or (USUAL_BOARD if config.game == "ref" else None)
    if config.game == "ref":
        return ReferenceGame(board - 1 if board else size, many_picks)
    targets = board // 2 if board else size
    return SetGame(config.game, targets, board - targets if board else size, share)


def open_dataset(
    config: ExperimentConfig, game: Game, begun: RunFolder | StudyFolder | None = None
) -> Dataset:
    """With `begun`, the split is the one that was trained on there, whichever data is played."""
    split = Split(
        config.split_seed, game.single_objects, game.distractors, training_data=config.data
    )
    if isinstance(config, RunConfig):
        split = replace(split, frequencies=config.frequencies, every_kind=config.uses_every_kind)
        chosen = config.held_out
        split = replace(split, held_out=tuple(chosen) if isinstance(chosen, list) else chosen)
    elif isinstance(begun, RunFolder) and begun.config().world == config.world:
        column = begun.config().frequencies  # which its agents never saw as an attribute
        split = split if column in FREQUENCIES else replace(split, frequencies=column)
    if begun:
        split = replace(split, in_repository=begun.split_in_repository)
    if isinstance(begun, RunFolder):
        split = replace(
            split,
            descriptions=begun.has_descriptions,
            training_data=None if begun.lists_all_unseen else begun.config().data,
            untrained=frozenset(begun.manifest().get("held_out", ())),
        )
    return create_world(config.world_with_options, config.data).open_dataset(split)


def warn_of_unused_backbone(config: ExperimentConfig, dataset: Dataset) -> None:
    if dataset.vectors is not None:
        config.warn_if_changed("backbone", "agents see these items' own features or attributes")
