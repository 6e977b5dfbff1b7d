"""Writes a study's or a served run's trials, or its players, to files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, count
from pathlib import Path

from signalry.core import SignalryError, warn, write
from signalry.experiments.folders import RunFolder, StudyFolder, check_not_stored
from signalry.experiments.people import players
from signalry.experiments.people.folder import LiveFolder
from signalry.formats import refbank, trial_tables
from signalry.records.live import is_game
from signalry.records.trial import Trial, write_trials
from signalry.store import TrialStore

_WRITERS = {
    "jsonl": write_trials,
    "csv": trial_tables.write_csv,
    "refbank": trial_tables.write_refbank,
    "refbank-strict": trial_tables.write_strict_refbank,
}
_TABLES = {"refbank": refbank.TABLES, "refbank-strict": trial_tables.STRICT_TABLES}


def export(path: Path, out: Path, format: str, bonus: float | None) -> int:
    if format not in (formats := [*_WRITERS, *players.FORMATS]):
        raise SignalryError(f"format = {format!r:.60}: it should be one of {', '.join(formats)}")
    if bonus is not None and format not in ("pay", "prolific"):
        raise SignalryError("--bonus is for --format pay and --format prolific; choose one of them")
    tables = _TABLES.get(format)
    for file in [out / table for table in tables] if tables else [out]:
        check_not_stored(file, path)
    if format in players.FORMATS:
        return _export_players(LiveFolder(path), out, format, bonus)
    counter = count()
    with _trials(path) as trials:
        wanted = filter(is_game, trials) if tables else trials
        _WRITERS[format](out, (trial for trial, _ in zip(wanted, counter, strict=False)))
    return next(counter)


def _export_players(live: LiveFolder, out: Path, format: str, bonus: float | None) -> int:
    with live.open() as store:
        settings = live.settings({"live": {} if bonus is None else {"bonus": bonus}})
        if format == "prolific" and not settings.bonus:
            raise SignalryError("there is no bonus to pay; give one for a success, as --bonus 0.05")
        file = players.player_file(store, format, settings.bonus)
    write(out, file.text)
    if file.warning:
        warn(file.warning)
    return file.players


@contextmanager
def _trials(path: Path) -> Iterator[Iterator[Trial]]:
    """A study's own trials and then people's, read as they are needed."""
    live, is_run = LiveFolder(path), RunFolder(path).exists
    with ExitStack() as stack:
        streams = []
        if not is_run:
            study = StudyFolder(path)
            study.config()  # refuses a folder that is no study
            streams.append(stack.enter_context(TrialStore(study.database)).stream())
        if is_run or live.served:
            streams.append(stack.enter_context(live.open()).stream())
        yield chain(*streams)
