"""Sets two named players a game to play, taking whatever is not given from their folders."""

import os
from collections.abc import Iterator
from typing import Any

from signalry.agents.emergent.agent import EmergentAgent
from signalry.analysis.evaluator import Evaluator
from signalry.core import SignalryError, progress_bar
from signalry.core.code import is_own
from signalry.core.device import CPU, using_threads
from signalry.core.random import numpy_stream, stream
from signalry.experiments.build import create_game, open_dataset
from signalry.experiments.config import ExperimentConfig, warn_idle
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.players import open_player, stored_player
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.studies.config import StudyConfig
from signalry.games.boards import Deal
from signalry.games.play import play
from signalry.games.player import Turn
from signalry.games.settings import MAX_BOARD
from signalry.records.trial import Trials

_AT_ONCE = 250  # trials


class Match:
    """Runs play their test games. Players who know items by name play a study's kind of boards."""

    def __init__(
        self, players: dict[str, Any], changes: dict[str, Any], board: int | None, seed: int
    ) -> None:
        names = {role: os.fspath(name) for role, name in players.items()}
        folders = [stored_player(name)[0] for name in names.values()]
        runs = [folder for folder in folders if isinstance(folder, RunFolder)]
        studies = [folder for folder in folders if isinstance(folder, StudyFolder)]
        self._sampled = bool(runs) and all(
            isinstance(folder, RunFolder) or (not folder and is_own(name))
            for folder, name in zip(folders, names.values(), strict=True)
        )
        # Another world has other data.
        changes = {"data": None} | changes if "world" in changes else changes
        config: ExperimentConfig
        if self._sampled:
            if "game" in changes:
                changes |= {"new_images": None, "forced_choice": False}
            config = RunConfig.resolve(None, changes, runs[0].config())
        else:
            settings = _study_settings(runs, studies) | changes
            config = StudyConfig.resolve(None, settings, StudyConfig())
        if board and is_own(config.game):
            warn_idle("board", "your own game decides the size of its boards")
        self._seed, self._threads, self.game = seed, config.threads, create_game(config, board)
        descriptions = not runs or runs[0].has_descriptions
        self._dataset = open_dataset(config, self.game, descriptions=descriptions)
        self._deal = None if self._sampled else self.game.dealer(self._dataset, held_out=False)
        opened = {
            name: open_player(role, name, self._dataset, self.game) for role, name in names.items()
        }
        self._speaker, self._listener = map(opened.__getitem__, names.values())

    def play(self, count: int) -> Trials:
        trials = Trials()
        # A player who may read the history must have each trial's outcome before the next.
        size = _AT_ONCE if self._speaker.batched and self._listener.batched else 1
        with using_threads(self._threads), progress_bar("play", count) as bar:
            for deal, turn in self._deals(count, size):
                played = play(self._speaker, self._listener, deal, turn._replace(history=trials))
                trials += played.trials()
                bar.reach(len(trials))
        return trials

    def _deals(self, count: int, size: int) -> Iterator[tuple[Deal, Turn]]:
        if self._deal:
            rng = numpy_stream(self._seed, "boards", "play")
            for start in range(0, count, size):
                layouts = [self._deal(rng) for _ in range(min(size, count - start))]
                yield (
                    Deal.of(self._dataset, layouts),
                    Turn(self.game, stream(CPU, self._seed, "play", start)),
                )
            return
        agent = next(p for p in (self._speaker, self._listener) if isinstance(p, EmergentAgent))
        evaluator = Evaluator(agent, self.game, self._dataset, "test", self._seed)
        if (available := evaluator.available(count)) < count:
            raise SignalryError(f"trials = {count}, but the data has {available} test games")
        yield from evaluator.deals(range(count), most=size)


def _study_settings(runs: list[RunFolder], studies: list[StudyFolder]) -> dict[str, Any]:
    """Those that decide the boards."""
    if not (studies or runs):
        return {}
    config = (studies or runs)[0].config()
    settings = config.model_dump(
        include={"world", "data", "game", "board", "split_seed", "threads"}
    )
    settings["data"] = None if config.traits.drawn else config.data
    return settings | {"set_size": min(config.set_size, MAX_BOARD // 2)}
