"""Sets two named players a game to play, taking whatever is not given from their folders."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from signalry.agents.emergent.agent import EmergentAgent
from signalry.analysis.evaluator import Evaluator
from signalry.core import SignalryError, progress_bar
from signalry.core.code import is_own
from signalry.core.device import CPU, using_threads
from signalry.core.random import numpy_stream, stream
from signalry.experiments.build import create_game, open_dataset
from signalry.experiments.config import ExperimentConfig, warn_unused
from signalry.experiments.folders import RunFolder, StudyFolder, stored_player
from signalry.experiments.players import open_player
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
        own = _board_settings([*studies, *runs])
        changes = {key: value for key, value in changes.items() if value != own.get(key)}
        if "world" in changes:
            changes.setdefault("data", None)
        config: ExperimentConfig
        if self._sampled:
            resets = {"new_images": None, "forced_choice": False} if "game" in changes else {}
            config = RunConfig.resolve(None, changes | resets, runs[0].config())
        else:
            config = StudyConfig.resolve(None, own | changes, StudyConfig())
        if board and is_own(config.game):
            warn_unused("board", "your own game decides the size of its boards")
        self._seed, self._threads, self.game = seed, config.threads, create_game(config, board)
        with_its_split = runs and (self._sampled or not config.traits.drawn)
        self._dataset = open_dataset(config, self.game, runs[0] if with_its_split else None)
        self._deal = None if self._sampled else self.game.dealer(self._dataset, held_out=False)
        seat = partial(open_player, config=config, dataset=self._dataset, game=self.game)
        self._speaker = seat("speaker", names["speaker"])
        # A user's class gets an instance for each role, so that they share no memory.
        same = names["speaker"] == names["listener"] and self._speaker.batched
        self._listener = self._speaker if same else seat("listener", names["listener"])

    def play(self, count: int) -> Trials:
        trials = Trials()
        # A player who may read the history must have each trial's outcome before the next.
        size = _AT_ONCE if self._speaker.batched and self._listener.batched else 1
        with using_threads(self._threads), progress_bar("play", count) as bar:
            for deal, turn in self._deals(count, size):
                turn = turn._replace(histories=[trials] if size == 1 else ())
                played = play(self._speaker, self._listener, deal, turn)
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


def _board_settings(folders: Sequence[RunFolder | StudyFolder]) -> dict[str, Any]:
    """The first folder's settings that decide the boards, as a study would have them."""
    if not folders:
        return {}
    config = folders[0].config()
    settings = config.model_dump(
        include={"world", "data", "game", "board", "split_seed", "threads"}
    )
    settings["data"] = None if config.traits.drawn else config.data
    return settings | {"set_size": min(config.set_size, MAX_BOARD // 2)}
