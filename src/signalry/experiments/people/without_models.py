"""A study that has no systems: people play each other, or players from outside it."""

import hashlib
import json
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.config import StudyConfig
from signalry.records.study_results import HUMAN, PartnerResults, StudyResults
from signalry.worlds.split import Split
from signalry.worlds.stimuli import Stimuli

if TYPE_CHECKING:
    from signalry.games.game import Game
    from signalry.worlds.dataset import Dataset


def plain_stimuli(config: StudyConfig) -> Stimuli | None:
    """The study's pictures, if it can be played from those alone, and so without torch."""
    if config.systems or config.game != "ref" or not config.traits.stimuli:
        return None
    open_stimuli = import_module(config.traits.stimuli).open_stimuli
    stimuli: Stimuli = open_stimuli(
        Path(config.data) if config.data else None, **config.world_options
    )
    return stimuli


def game_and_dataset(folder: StudyFolder, config: StudyConfig) -> tuple["Game", "Dataset"]:
    from signalry.experiments.build import create_game, open_dataset

    game = create_game(config)
    return game, open_dataset(config, game, folder if folder.started else None)


@dataclass(frozen=True)
class EmptyStudy:
    """The work that makes its folder, which holds no trial until people come."""

    folder: StudyFolder
    config: StudyConfig
    stimuli: Stimuli
    split: Split

    def begin(self) -> dict[str, Any]:
        return self._pictures() | self.split.manifest_fields()

    def _pictures(self) -> dict[str, Any]:
        return {"pictures": hashlib.sha256(json.dumps(self.stimuli.names).encode()).hexdigest()}

    def check_same_items(self) -> None:
        if not self._pictures().items() <= self.folder.manifest().items():
            raise SignalryError(
                f"the study at {self.folder.path} began with other items than "
                f"{self.stimuli.source} has now; put them back, or start a new study"
            )

    def complete(self) -> None:
        from signalry.store import TrialStore

        TrialStore(self.folder.database, create=True).close()
        reasons = dict.fromkeys(("success", "success_by_picture"), "there is no such trial")
        nobody = PartnerResults(success=None, undefined=reasons)
        about = self.config.model_dump(include={"world", "game"})
        self.folder.write_results(
            StudyResults(**about, agent="none", partner=HUMAN, partners=nobody, systems={})
        )
