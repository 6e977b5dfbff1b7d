"""Builds the host of a run or a study.

Nothing is written until the function that comes with the host is called. It starts a study
that is new, and returns the round that people play first.
"""

import hashlib
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from signalry.core import SignalryError
from signalry.experiments.build import create_game, open_dataset
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.people.settings import LiveSettings
from signalry.experiments.studies.build import build_study, load_study
from signalry.experiments.studies.config import StudyConfig
from signalry.live.guests import invite
from signalry.live.host import Host
from signalry.live.item_host import ItemHost
from signalry.live.run_host import SYSTEM, RunHost
from signalry.live.study_host import StudyHost, first_round
from signalry.records.live import Deployment, Round
from signalry.records.study_results import HUMAN, PartnerResults, StudyResults
from signalry.store import TrialStore
from signalry.worlds.dataset import Dataset

Prepared = tuple[Host, Callable[[], Round]]


def prepare_run(folder: RunFolder) -> Prepared:
    host = RunHost(folder)
    return host, partial(Round, number=1, systems={SYSTEM: Deployment(version=host.version)})


def prepare_study(
    folder: StudyFolder, config: StudyConfig, settings: LiveSettings, *, known: Collection[str]
) -> Prepared:
    """`known` are the guests of the last start."""
    prepare = _with_systems if config.systems else _without_systems
    host, begin = prepare(folder, config)
    invite(host, settings, config, known=known)
    for items in {tuple(own.items) for own in settings.by_condition().values()}:
        # Where there are systems, making their features reads every picture.
        host.warm_up(items, everything=not (config.systems or folder.started))
    return host, begin


def _with_systems(folder: StudyFolder, config: StudyConfig) -> tuple[ItemHost, Callable[[], Round]]:
    parts = load_study(folder, config) if folder.started else build_study(config)
    return StudyHost(folder, parts), partial(first_round, folder, config, parts)


def _without_systems(
    folder: StudyFolder, config: StudyConfig
) -> tuple[ItemHost, Callable[[], Round]]:
    game = create_game(config)
    dataset = open_dataset(config, game, folder if folder.started else None)
    host, study = ItemHost(game, dataset, config.board), _EmptyStudy(folder, config, dataset)
    if folder.started and folder.manifest().get("pictures") != study.pictures:
        raise SignalryError(
            f"the study at {folder.path} began with other items than {dataset.source} has now; "
            "put them back, or start a new study"
        )

    def begin() -> Round:
        if not folder.finished:
            folder.start_or_resume(config, lambda: study, resume=folder.started)
        return Round(number=1, systems={})

    return host, begin


@dataclass(frozen=True)
class _EmptyStudy:
    """Makes the folder of a study with no systems, which holds no trial until people come."""

    folder: StudyFolder
    config: StudyConfig
    dataset: Dataset

    @property
    def pictures(self) -> str:
        """The hash of the items' names, as the folder stores it."""
        names = sorted(self.dataset.names) if self.dataset.plan.people_alone else self.dataset.names
        return hashlib.sha256(json.dumps(names).encode()).hexdigest()

    def begin(self) -> dict[str, Any]:
        return {"pictures": self.pictures} | self.dataset.split.manifest_fields()

    def complete(self) -> None:
        TrialStore(self.folder.database, create=True).close()
        reasons = dict.fromkeys(("success", "success_by_picture"), "there is no such trial")
        nobody = PartnerResults(success=None, undefined=reasons)
        about = self.config.model_dump(include={"world", "game"})
        self.folder.write_results(
            StudyResults(**about, agent="none", partner=HUMAN, partners=nobody, systems={})
        )
