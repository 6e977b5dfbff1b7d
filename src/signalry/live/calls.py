"""The Python API for live studies. Each call is safe while a server runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, count
from pathlib import Path

from signalry.core import Location, SignalryError, showing_progress, warn
from signalry.experiments.folders import RunFolder, StudyFolder, check_not_stored
from signalry.experiments.people.folder import LiveFolder
from signalry.experiments.studies.study import Study
from signalry.records.live import Round, is_game
from signalry.records.trial import Trial, write_trials


def advance(study: Location, *, progress: bool = False) -> Round:
    """Trains each system on its own trials, checks the new models, and opens the next round.

    A model that fails its check is kept, but not deployed. Returns the new round.
    """
    folder = _study_folder(study)
    with showing_progress(progress), LiveFolder(folder.path).open() as store:
        from signalry.live import advancing

        return advancing.advance(folder, store)


def deploy(study: Location, system: str, version: str) -> Round:
    """Opens the next round with another of a system's models, such as an earlier one."""
    folder = _study_folder(study)
    with LiveFolder(folder.path).open() as store:
        from signalry.live import advancing

        return advancing.deploy(folder, store, system, version)


def export(source: Location, out: Location, *, format: str = "jsonl") -> int:
    """Writes a study's trials, or people's with a run, and returns how many.

    `format` is jsonl, csv, refbank or refbank-strict, which keeps refbank's rules. For the
    last two, `out` is a folder. No platform id is written.
    """
    from signalry.formats import refbank, trial_tables

    writers = {
        "jsonl": write_trials,
        "csv": trial_tables.write_csv,
        "refbank": trial_tables.write_refbank,
        "refbank-strict": trial_tables.write_strict_refbank,
    }
    if format not in writers:
        raise SignalryError(f"format = {format!r:.60}: it should be one of {', '.join(writers)}")
    path, out = Path(source), Path(out)
    tables = {"refbank": refbank.TABLES, "refbank-strict": trial_tables.STRICT_TABLES}.get(format)
    for file in [out / table for table in tables] if tables else [out]:
        check_not_stored(file, path)
    counter = count()
    with _trials(path) as trials:
        wanted = filter(is_game, trials) if tables else trials
        writers[format](out, (trial for trial, _ in zip(wanted, counter, strict=False)))
    return next(counter)


def forget(source: Location, participant: str) -> int:
    """Deletes a person, named by platform id or pseudonym, and every trial that they were in.

    Returns how many trials that was. Words that models had from that person alone are taken out
    of what the models said and will say. Models' files and earlier exports are not changed, and
    a warning names the models that list such words. It waits for any training to end.
    """
    from signalry.live import forgetting

    deleted, redacted, models = forgetting.forget(Path(source), participant)
    if redacted or models:
        files = ", ".join(map(str, models)) or "none"
        warn(
            f"models had learned words from this participant alone. They were taken out of "
            f"{redacted:,} other trials, and no player will see them again. The files that still "
            f"list them are: {files}. Run `signalry advance`, and then delete those that no "
            "system plays with"
        )
    return deleted


def _study_folder(location: Location) -> StudyFolder:
    folder = StudyFolder(Path(location))
    if RunFolder(folder.path).exists:
        raise SignalryError(f"{location} is a run, whose agents do not learn from people")
    if not folder.exists:
        raise SignalryError(f"there is no study at {location}; `signalry serve` starts one")
    if not folder.config().systems:
        raise SignalryError(f"the study at {location} has no systems, so no model learns in it")
    return folder


@contextmanager
def _trials(path: Path) -> Iterator[Iterator[Trial]]:
    """A study's own trials and then people's, read as they are needed."""
    from signalry.store import TrialStore

    live, is_run = LiveFolder(path), RunFolder(path).exists
    with ExitStack() as stack:
        streams = []
        if not is_run:
            database = StudyFolder(Study(path).path).database
            streams.append(stack.enter_context(TrialStore(database)).stream())
        if is_run or live.served:
            streams.append(stack.enter_context(live.open()).stream())
        yield chain(*streams)
