"""Keeps the figures of `eval --games` and `eval --mauve`, and adds them to a study's results.

A figure is added only while `eval` would still give it: people who play later change the models
and the trials that it was measured on.
"""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import BaseModel

from signalry.core import Format, SignalryError, reading, warn, write
from signalry.experiments.folders import StudyFolder
from signalry.records.study_results import HUMAN, HumanGames, StudyResults

_OUTDATED = "people's trials have changed since `eval --mauve`; run it again"


class _Stored(BaseModel):
    format: ClassVar[Format]
    time: datetime


class _Games(_Stored):
    format = Format("games evaluation", 1)
    path: str
    systems: dict[str, HumanGames]


class _Score(BaseModel):
    system: str
    round: int
    mauve: float | None
    undefined: str | None


class _Mauve(_Stored):
    format = Format("mauve evaluation", 1)
    model: str
    scores: list[_Score]
    people: str  # a hash of how people's trials had ended


S = TypeVar("S", bound=_Stored)


def keep_games(folder: StudyFolder, games: Path, systems: dict[str, HumanGames]) -> None:
    path = str(games.resolve())
    _keep(folder, "games", path, _Games(time=datetime.now(UTC), path=path, systems=systems))


def keep_mauve(folder: StudyFolder, model: str, results: StudyResults) -> None:
    scores = [
        _Score(system=name, round=row.round, mauve=row.mauve, undefined=row.undefined.get("mauve"))
        for name, row in results.rows
    ]
    stored = _Mauve(time=datetime.now(UTC), model=model, scores=scores, people=_people(results))
    _keep(folder, "mauve", model, stored)


def with_evaluations(folder: StudyFolder, results: StudyResults) -> StudyResults:
    latest_first = _read(folder, "games", _Games)
    own_games = folder.config().recorded
    for name, system in results.systems.items():
        last = system.rounds[-1] if system.rounds else None
        # With recorded people, the study ended with a test on its own games.
        own = system.human_games
        tests = [one.systems.get(name) for one in latest_first if not own or one.path != own_games]
        current = [
            test
            for test in (own, *tests)
            if test and not (last and last.partner == HUMAN and last.model != test.model)
        ]
        system.human_games, system.other_games = next(iter(current), None), current[1:]
    for stored in _read(folder, "mauve", _Mauve)[:1]:
        _add_mauve(results, stored)
    return results


def _add_mauve(results: StudyResults, stored: _Mauve) -> None:
    results.mauve_model = stored.model
    scores = {(score.system, score.round): score for score in stored.scores}
    outdated = stored.people != _people(results)
    for name, row in results.rows:
        if outdated and row.partner == HUMAN:
            row.undefined["mauve"] = _OUTDATED
        elif score := scores.get((name, row.round)):
            row.set_mauve(score.mauve, score.undefined)


def _people(results: StudyResults) -> str:
    rows = [(name, row) for name, row in results.rows if row.partner == HUMAN]
    ended = [(name, row.round, row.outcomes) for name, row in rows if any(row.outcomes.values())]
    return _digest(json.dumps(ended, sort_keys=True))


def _keep(folder: StudyFolder, kind: str, about: str, stored: _Stored) -> None:
    """A study that cannot be written to, such as a colleague's, can still be evaluated."""
    content = stored.format.stamp | stored.model_dump(mode="json")
    path = folder.path / "evaluations" / f"{kind}-{_digest(about)}.json"
    try:
        write(path, json.dumps(content, indent=2) + "\n")
    except SignalryError as error:
        warn(f"these figures will not be in reports: {error}")


def _read(folder: StudyFolder, kind: str, model: type[S]) -> list[S]:
    def each() -> Iterator[S]:
        for path in folder.path.glob(f"evaluations/{kind}-{'[0-9a-f]' * 12}.json"):
            try:
                with reading(path, f"the figures of `eval --{kind}`"):
                    stored = model.format.check(json.loads(path.read_bytes()), path)
                    yield model.model_validate(stored)
            except SignalryError as error:
                warn(f"{error}; its figures are left out until `eval --{kind}` is run again")

    return sorted(each(), key=lambda stored: stored.time, reverse=True)


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]
