"""People's games in a study: as its seed trials, or as a test of its listeners."""

from dataclasses import replace
from pathlib import Path

from signalry.core import SignalryError
from signalry.core.random import numpy_stream
from signalry.experiments.folders import StudyFolder
from signalry.experiments.people.folder import LiveFolder
from signalry.experiments.studies.build import StudyParts, load_study
from signalry.experiments.studies.summary import rates, successes
from signalry.experiments.studies.versions import last_versions, load_agent
from signalry.formats.human_games import read_games
from signalry.games.play import replay
from signalry.metrics.wording import words
from signalry.records.study_results import HumanGames
from signalry.records.trial import Trial
from signalry.store import TrialStore
from signalry.worlds.dataset import Dataset


def seed_trials(parts: StudyParts) -> list[Trial]:
    """Successes between people, first mentions first, on boards with no held-out item."""
    config, dataset, size = parts.config, parts.dataset, parts.game.distractors + 1
    path = Path(str(config.seed_games))
    usable = [
        replace(trial, purpose="seed", system=None, round=None)
        for trial in _read(path, dataset)
        if trial.outcome == "success"
        and trial.role is None
        and trial.purpose != "excluded"
        and len(trial.listener_board) == size
        and words(str(trial.message))
        and dataset.held_out.isdisjoint(trial.listener_board)
    ]
    wanted = config.schedule.seed_trials
    if len(usable) < wanted:
        raise SignalryError(
            f"{path} has {len(usable)} successes between people on boards of {size} without "
            f"held-out items, and the seed needs {wanted}; lower schedule.seed_trials"
        )
    shuffled = [usable[n] for n in numpy_stream(config.seed, "seed").permutation(len(usable))]
    return sorted(shuffled, key=lambda trial: trial.repetition or 1)[:wanted]


def listen_to_games(folder: StudyFolder, path: Path) -> dict[str, HumanGames]:
    """Each system's last model listens to every description that a person also answered."""
    parts = load_study(folder, folder.config())
    if parts.game.many_picks:
        raise SignalryError(f"--games holds games with one target, and {folder.path} plays sets")
    with TrialStore(folder.database) as store:
        learned = {_key(trial) for trial in store.trials(purpose="seed")}
    trials = _read(path, parts.dataset)
    if (live := LiveFolder(folder.path)).served:
        with live.open() as people:
            own = {_key(t) for t in people.trials() if t.message and t.role != "speaker"}
        if not own.isdisjoint(map(_key, trials)):
            raise SignalryError(f"{path} holds the study's own trials; test it on other games")
    if not learned.isdisjoint(map(_key, trials)):
        raise SignalryError(f"the study's seed trials are from {path}; test it on other games")
    answered = [trial for trial in trials if trial.outcome != "timeout"]
    usable = [t for t in answered if t.role != "speaker" and t.purpose != "excluded"]
    first = [trial for trial in usable if trial.repetition == 1]
    among_people = {
        "people_first_mention": successes([trial for trial in first if trial.role is None]),
        "people_all": successes([trial for trial in usable if trial.role is None]),
    }
    results = {}
    for system, version in last_versions(folder).items():
        agent = load_agent(folder, parts, system, version)
        right = replay(parts.game, parts.dataset, agent, usable)
        on_first = [ok for ok, trial in zip(right, usable, strict=True) if trial.repetition == 1]
        results[system] = HumanGames(
            **rates({"first_mention": on_first, "all": right} | among_people),
            timeouts=len(trials) - len(answered),
            left_out=len(answered) - len(usable),
        )
    return results


def _key(trial: Trial) -> tuple[frozenset[str], str, str]:
    target = trial.listener_board[trial.listener_targets[0]]
    return frozenset(trial.listener_board), target, str(trial.message)


def _read(path: Path, dataset: Dataset) -> list[Trial]:
    trials = []
    for number, trial in enumerate(read_games(path), 1):
        try:
            speaker_board = list(map(dataset.resolve, trial.speaker_board))
            listener_board = list(map(dataset.resolve, trial.listener_board))
        except SignalryError as error:
            raise SignalryError(f"{path}, trial {number}: {error}") from None
        trials.append(replace(trial, speaker_board=speaker_board, listener_board=listener_board))
    return trials
