"""Writes a study's or a served run's trials, or its players, to files."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

from signalry.core import SignalryError, warn, write
from signalry.core.files import check_replaceable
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
# Only a study gives its trials a purpose, so what `play` and `sample` wrote does not match.
_JSON_LINES = r'\{.*"purpose": .*"format": "signalry\.trial"'
# Anybody's refbank tables have the headers of the strict format, and only this tells ours apart.
_OUR_CONDITIONS = r"(\Z|1,signalry,.*,Signalry,)"


def export(path: Path, out: Path, format: str, bonus: float | None, *, overwrite: bool) -> int:
    if format not in (formats := [*_WRITERS, *players.FORMATS]):
        raise SignalryError(f"format = {format!r:.60}: it should be one of {', '.join(formats)}")
    if bonus is not None and format not in ("pay", "prolific"):
        raise SignalryError("--bonus is for --format pay and --format prolific; choose one of them")
    tables = _TABLES.get(format)
    for file in [out / table for table in tables] if tables else [out]:
        check_not_stored(file, path)
    if format in players.FORMATS:
        return _export_players(LiveFolder(path), out, format, bonus, overwrite=overwrite)
    if not overwrite and out.exists():
        for file, beginning in _earlier_export(out, format).items():
            check_replaceable(file, f"an export in the format {format}", beginning)
    counter = count()
    with _trials(path) as trials:
        wanted = filter(is_game, trials) if tables else trials
        _WRITERS[format](out, (trial for trial, _ in zip(wanted, counter, strict=False)))
    return next(counter)


def _earlier_export(out: Path, format: str) -> dict[Path, str]:
    """A pattern for how each of its files begins. An export of no trials gives the headers."""
    if format == "jsonl":
        return {out: _JSON_LINES}
    with TemporaryDirectory() as folder:
        _WRITERS[format](empty := Path(folder, "empty"), [])
        found = {
            out / name: re.escape((empty / name).read_text("utf-8").strip()) + r"\r\n"
            for name in _TABLES.get(format, [""])
        }
        if format == "csv":  # earlier releases had fewer of these columns, in another order
            column = "|".join(empty.read_text("utf-8-sig").strip().split(","))
            return {out: rf"\ufeff?(?=.*format,version)(({column}),)+({column})\r\n"}
    if format == "refbank-strict":
        found[out / refbank.CONDITIONS] += _OUR_CONDITIONS
        if not (out / refbank.CONDITIONS).exists():
            return dict.fromkeys(found, r"\Z")
    return found


def _export_players(
    live: LiveFolder, out: Path, format: str, bonus: float | None, *, overwrite: bool
) -> int:
    with live.open() as store:
        settings = live.settings({"live": {} if bonus is None else {"bonus": bonus}})
        if format == "prolific" and not settings.bonus:
            raise SignalryError("there is no bonus to pay; give one for a success, as --bonus 0.05")
        file = players.player_file(store, format, settings.bonus)
        if not overwrite:
            beginning = players.beginning(store, format)
            check_replaceable(out, f"an export in the format {format}", beginning)
    write(out, file.text, mode=0o666 if format == "players" else 0o600)  # for the platform's ids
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
