"""Makes a study or a run ready for people, starting a new study where there is none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from signalry.core import SignalryError
from signalry.core.device import using_threads
from signalry.experiments.config import read_settings
from signalry.experiments.folder import RunFolder, StudyFolder
from signalry.experiments.people.folder import LiveFolder
from signalry.experiments.people.settings import FOR_RUNS, LiveSettings
from signalry.experiments.studies.build import cast_for
from signalry.experiments.studies.config import StudyConfig, resolve_study
from signalry.experiments.studies.rounds import Rounds
from signalry.experiments.studies.versions import version_name
from signalry.live.advancing import deployment
from signalry.live.host import Host
from signalry.live.run_host import SYSTEM, RunHost
from signalry.live.study_host import StudyHost
from signalry.records.live import Deployment, Round
from signalry.store import LiveStore
from signalry.store.address import Address, password


@dataclass(frozen=True)
class Venue:
    path: Path
    settings: LiveSettings
    store: LiveStore
    host: Host
    study: StudyConfig | None  # None for a run
    environment: dict[str, str] = field(repr=False)  # what another process needs to open `store`


@contextmanager
def opened(
    path: Path,
    address: Address | None,
    file: Path | None,
    arguments: dict[str, Any],
    *,
    tell: Callable[[str], object] = print,
) -> Iterator[Venue]:
    """Settings and the database are checked first, so that bad input changes nothing."""
    live, run = LiveFolder(path), RunFolder(path)
    layers = [read_settings(file) if file else {}, dict(arguments)]
    changes = [{"live": layer.pop("live")} for layer in layers if "live" in layer]
    settings = live.settings(*changes, start={"live": FOR_RUNS} if run.is_one else None)
    if run.is_one:
        for key in layers[0] | layers[1]:
            raise SignalryError(f"{path} is a run, which takes only live settings, not {key}")
        if settings.pairs:
            raise SignalryError("live.pairs is for a study; in a run, each person plays an agent")
    config = None if run.is_one else _study_config(StudyFolder(path), file, layers[1])
    if address:
        live.check_usable(address)
    if config:
        if not StudyFolder(path).started:
            tell(f"Starting a new study in {path}.")
        host, first = _study(StudyFolder(path), config)
    else:
        host, first = _run(run)
    secret = password(address) if address else None
    if secret:
        tell("The password is not kept. Other commands take it from PGPASSWORD or ~/.pgpass.")
    threads = (config or run.config()).threads
    with live.serving(), live.connect(address) as store, using_threads(threads):
        live.keep(settings)
        rounds = store.rounds()
        if not rounds:
            store.open_round(first)
        elif not config and rounds[-1].systems != first.systems:  # it was trained again
            store.open_round(first.but(number=rounds[-1].number + 1))
        yield Venue(path, settings, store, host, config, {"PGPASSWORD": secret} if secret else {})


def _study_config(folder: StudyFolder, file: Path | None, given: dict[str, Any]) -> StudyConfig:
    if not folder.started:
        config = resolve_study(file, {"rounds": 0} | given)
        if config.rounds:
            raise SignalryError("rounds counts simulated ones; in live play, `advance` opens each")
        folder.needs_work(config, resume=False, overwrite=False)
        return config
    stored = folder.config()
    config = resolve_study(file, {"rounds": stored.rounds} | given, stored)
    for key, (was, now) in stored.differences(config).items():
        raise SignalryError(
            f"the study at {folder.path} has {key} = {was!r}, not {now!r}; leave that setting "
            "out, or name a new folder"
        )
    if config.rounds and not folder.finished:
        raise SignalryError(
            f"the study at {folder.path} has not finished; `signalry learn --resume` continues it"
        )
    return config


def _study(folder: StudyFolder, config: StudyConfig) -> tuple[Host, Round]:
    cast = cast_for(config)
    if not folder.finished:
        work = Rounds(folder, config, cast)
        folder.carry_out(work, resume=folder.started, overwrite=False)
    host = StudyHost(folder, config, cast)
    host.warm_up()
    if config.seed_from == "people":
        return host, Round(number=0, systems={})
    systems: dict[str, Deployment] = {
        system: deployment(folder, system, version_name(system, config.rounds))
        for system in config.systems
    }
    return host, Round(number=config.rounds + 1, systems=systems)


def _run(folder: RunFolder) -> tuple[Host, Round]:
    host = RunHost(folder)
    return host, Round(number=1, systems={SYSTEM: Deployment(version=host.version)})
