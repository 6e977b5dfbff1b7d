"""Builds the host of a run or a study. Torch loads only if a model plays, or the game needs it.

Nothing is written until the function that comes with the host is called. It starts a study
that is new, and returns the round that people play first.
"""

from collections.abc import Callable, Collection
from functools import partial

from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.people.settings import LiveSettings
from signalry.experiments.people.without_models import EmptyStudy, game_and_dataset, plain_stimuli
from signalry.experiments.studies.config import StudyConfig
from signalry.games.layouts import OneTarget
from signalry.live.host import Host
from signalry.live.item_host import ItemHost
from signalry.records.live import Deployment, Round
from signalry.worlds.split import Split

Prepared = tuple[Host, Callable[[], Round]]


def prepare_run(folder: RunFolder) -> Prepared:
    from signalry.live.run_host import SYSTEM, RunHost

    host = RunHost(folder)
    return host, partial(Round, number=1, systems={SYSTEM: Deployment(version=host.version)})


def prepare_study(
    folder: StudyFolder, config: StudyConfig, settings: LiveSettings, *, known: Collection[str]
) -> Prepared:
    """`known` are the guests of the last start."""
    prepare = _with_systems if config.systems else _without_systems
    host, begin = prepare(folder, config, settings)
    if settings.guests:
        from signalry.live.guests import invite

        invite(host, settings, config, known=known)
    for items in {tuple(own.items) for own in settings.by_condition().values()}:
        # Where there are systems, making their features reads every picture.
        host.warm_up(items, everything=not (config.systems or folder.started))
    return host, begin


def _with_systems(
    folder: StudyFolder, config: StudyConfig, settings: LiveSettings
) -> tuple[ItemHost, Callable[[], Round]]:
    from signalry.experiments.studies.build import build_study, load_study
    from signalry.live.study_host import StudyHost, first_round

    parts = load_study(folder, config) if folder.started else build_study(config)
    return StudyHost(folder, parts), partial(first_round, folder, config, parts)


def _without_systems(
    folder: StudyFolder, config: StudyConfig, settings: LiveSettings
) -> tuple[ItemHost, Callable[[], Round]]:
    stimuli = plain_stimuli(config)
    if stimuli and not settings.guests:
        host = ItemHost(OneTarget(), stimuli, config.board)
    else:
        game, dataset = game_and_dataset(folder, config)
        deal = None if stimuli else game.dealer(dataset, held_out=False)
        host = ItemHost(game, stimuli or dataset, config.board, dataset, deal)
    study = EmptyStudy(
        folder, config, host.stimuli, host.dataset.split if host.dataset else Split()
    )
    if folder.started:
        study.check_same_items()

    def begin() -> Round:
        if not folder.finished:
            folder.start_or_resume(config, lambda: study, resume=folder.started)
        return Round(number=1, systems={})

    return host, begin
