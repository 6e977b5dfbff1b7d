"""Makes a study or a run ready for people, starting a new study where there is none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any

from signalry.core import SignalryError, merge, nested
from signalry.core.address import Address as Endpoint
from signalry.core.address import is_url
from signalry.core.device import using_threads
from signalry.experiments.config import read_settings, warn_unused, with_absolute_paths
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.people.folder import LiveFolder
from signalry.experiments.people.settings import FOR_RUNS, OWN_SYSTEMS, LiveSettings
from signalry.experiments.studies.build import StudyParts, build_study, load_study
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.studies.rounds import Rounds
from signalry.experiments.studies.versions import version_name
from signalry.live.advancing import deployment
from signalry.live.guests import invite
from signalry.live.host import Host
from signalry.live.run_host import SYSTEM, RunHost
from signalry.live.sampling import repetition_length
from signalry.live.study_host import StudyHost
from signalry.records.live import Deployment, Round
from signalry.store import LiveStore
from signalry.store.address import Address, password

_FOR_STUDIES = {"test_share", "tolerance", "control_round", "lobby_seconds"}


@dataclass(frozen=True)
class ServedExperiment:
    path: Path
    settings: LiveSettings  # with the number of trials that a session really has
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
    layers = [nested(read_settings(file)) if file else {}, _spelled_out(nested(arguments))]
    changes = [
        {"live": _with_absolute_players(layer.pop("live"), beside)}
        for layer, beside in zip(layers, (file.parent if file else Path(), Path()), strict=True)
        if "live" in layer
    ]
    config = None if run.exists else _study_config(folder, file, layers[1])
    start = {"repetitions": config.repetitions or 0} if config else FOR_RUNS
    settings = live.settings(*changes, start={"live": start})
    if run.exists:
        for key in layers[0] | layers[1]:
            raise SignalryError(f"{path} is a run, which takes only live settings, not {key}")
        _check_for_run(settings, merge(*changes).get("live", {}))
    if address:
        live.check_usable(address)
    host: Host
    if config:
        parts = load_study(folder, config) if folder.started else build_study(config)
        host = StudyHost(folder, parts)
        trials = _session_length(settings, host, tell)
        invite(host, parts, settings, known=live.settings().play_with)
        for name in filter(is_url, settings.play_with):
            url = Endpoint.of("live.play_with", name).url
            tell(f"What players type is sent to {url}. Your consent text should say so.")
        if not folder.started:
            tell(f"Starting a new study in {path}.")
        first = _first_round(folder, config, parts)
        host.warm_up()
    else:
        trials = settings.trials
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
        played = settings.model_copy(update={"trials": trials})
        yield ServedExperiment(path, played, store, host, study, environment)


def _spelled_out(arguments: dict[str, Any]) -> dict[str, Any]:
    """Moves the arguments that are short for live settings into that table.

    A hosted `partner` is among them: it is meant for people, not for thousands of seed trials.
    """
    names = {"repetitions": "repetitions", "play_with": "play_with"}
    if is_url(str(arguments.get("partner"))):
        names["partner"] = "play_with"
        if "play_with" in arguments:
            raise SignalryError("--partner and --play-with both say who people play with; give one")
    short = {names[key]: value for key, value in arguments.items() if key in names}
    rest = {key: value for key, value in arguments.items() if key not in names}
    return merge(rest, {"live": short}) if short else rest


def _with_absolute_players(live: Any, folder: Path) -> Any:
    """Players are remembered, so each gets a name that works from any folder."""

    def name(who: Any) -> Any:
        as_given = who == OWN_SYSTEMS or is_url(str(who))
        return who if as_given else with_absolute_paths({"partner": who}, folder)["partner"]

    if not (isinstance(live, dict) and "play_with" in live):
        return live
    given = live["play_with"]
    players = given if isinstance(given, list | tuple) else [given]
    return live | {"play_with": list(map(name, players))}


def _check_for_run(settings: LiveSettings, chosen: dict[str, Any]) -> None:
    for key in ("pairs", "repetitions", "play_with"):
        if getattr(settings, key) != getattr(LiveSettings(), key):
            raise SignalryError(
                f"live.{key} is for a study; in a run, each person plays single trials with its "
                "agents"
            )
    for key in sorted(chosen.keys() & _FOR_STUDIES):
        warn_unused(f"live.{key}", "it is for a study, and this is a run")


def _session_length(settings: LiveSettings, host: Host, tell: Callable[[str], object]) -> int:
    """`live.trials`, rounded up to whole repeated games."""
    if not settings.repetitions:
        return settings.trials
    game = settings.repetitions * repetition_length(host)
    trials = game * ceil(settings.trials / game)
    tell(f"A repeated game has {game:,} trials, and a session {trials:,}.")
    return trials


def _study_config(folder: StudyFolder, file: Path | None, given: dict[str, Any]) -> StudyConfig:
    if not folder.started:
        config = StudyConfig.resolve(file, {"rounds": 0} | given)
        if config.rounds:
            raise SignalryError("rounds counts simulated ones; in live play, `advance` opens each")
        if config.recorded:
            raise SignalryError(
                "recorded is for `signalry learn`; serve the study that it makes, or start a new "
                "one with --seed-games"
            )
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


def _first_round(folder: StudyFolder, config: StudyConfig, parts: StudyParts) -> Round:
    if not folder.finished:
        folder.start_or_resume(config, lambda: Rounds(folder, parts), resume=folder.started)
    config = folder.as_played()
    if config.seed_from == "people":
        return Round(number=0, systems={})
    systems: dict[str, Deployment] = {
        system: deployment(folder, system, version_name(system, config.rounds))
        for system in config.systems
    }
    return Round(number=config.rounds + 1, systems=systems)
