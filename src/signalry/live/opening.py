"""Makes a study or a run ready for people, starting a new study where there is none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from signalry.core import SignalryError, merge, nested
from signalry.core.device import using_threads
from signalry.experiments.config import read_settings, warn_unused
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.people.folder import LiveFolder
from signalry.experiments.people.settings import FOR_RUNS, LiveSettings
from signalry.experiments.studies.build import build_study, load_study
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.studies.rounds import Rounds
from signalry.experiments.studies.versions import version_name
from signalry.live.advancing import deployment
from signalry.live.host import Host
from signalry.live.run_host import SYSTEM, RunHost
from signalry.live.study_host import StudyHost
from signalry.records.live import Deployment, Round
from signalry.store import LiveStore
from signalry.store.address import Address, password

_FOR_STUDIES = {"test_share", "tolerance", "control_round", "lobby_seconds"}


@dataclass(frozen=True)
class ServedExperiment:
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
) -> Iterator[ServedExperiment]:
    """Settings and the database are checked first, so that bad input changes nothing."""
    live, run, folder = LiveFolder(path), RunFolder(path), StudyFolder(path)
    layers = [nested(read_settings(file)) if file else {}, nested(arguments)]
    changes = [{"live": layer.pop("live")} for layer in layers if "live" in layer]
    settings = live.settings(*changes, start={"live": FOR_RUNS} if run.exists else None)
    if run.exists:
        for key in layers[0] | layers[1]:
            raise SignalryError(f"{path} is a run, which takes only live settings, not {key}")
        if settings.pairs:
            raise SignalryError("live.pairs is for a study; in a run, each person plays an agent")
    chosen = merge(*changes).get("live", {}).keys()
    for key in sorted(chosen & _FOR_STUDIES if run.exists else ()):
        warn_unused(f"live.{key}", "it is for a study, and this is a run")
    config = None if run.exists else _study_config(folder, file, layers[1])
    if address:
        live.check_usable(address)
    if config:
        if not folder.started:
            tell(f"Starting a new study in {path}.")
        host, first = _study(folder, config)
    else:
        host = RunHost(run)
        first = Round(number=1, systems={SYSTEM: Deployment(version=host.version)})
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
        study, environment = config and folder.as_played(), {"PGPASSWORD": secret} if secret else {}
        yield ServedExperiment(path, settings, store, host, study, environment)


def _study_config(folder: StudyFolder, file: Path | None, given: dict[str, Any]) -> StudyConfig:
    if not folder.started:
        config = StudyConfig.resolve(file, {"rounds": 0} | given)
        if config.rounds:
            raise SignalryError("rounds counts simulated ones; in live play, `advance` opens each")
        folder.check_free(overwrite=False)
        return config
    stored = folder.config()
    config = StudyConfig.resolve(file, {"rounds": stored.rounds} | given, stored)
    folder.check_resumable(config)
    if config.rounds and not folder.finished:
        raise SignalryError(
            f"the study at {folder.path} has not finished; `signalry learn --resume` continues it"
        )
    return config


def _study(folder: StudyFolder, config: StudyConfig) -> tuple[Host, Round]:
    parts = load_study(folder, config) if folder.started else build_study(config)
    if not folder.finished:
        folder.start_or_resume(config, lambda: Rounds(folder, parts), resume=folder.started)
    host, config = StudyHost(folder, parts), folder.as_played()
    host.warm_up()
    if config.seed_from == "people":
        return host, Round(number=0, systems={})
    systems: dict[str, Deployment] = {
        system: deployment(folder, system, version_name(system, config.rounds))
        for system in config.systems
    }
    return host, Round(number=config.rounds + 1, systems=systems)
