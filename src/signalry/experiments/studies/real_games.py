"""People's games in a study: as its seed trials, or as a test of its listeners."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from signalry.analysis.conventions import by_repetition
from signalry.core import SignalryError
from signalry.core.device import CPU
from signalry.core.random import numpy_stream, stream
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.build import StudyParts
from signalry.experiments.studies.leaks import testable
from signalry.experiments.studies.pairs import by_pair, is_usable, read_in_world
from signalry.experiments.studies.summary import rates
from signalry.experiments.studies.versions import load_agent
from signalry.formats.tables import TableOptions
from signalry.games.play import replay
from signalry.games.player import Turn
from signalry.games.repeated import play_games
from signalry.metrics.wording import words
from signalry.records.study_results import HumanGames, WithHistory
from signalry.records.trial import Trial, is_person


def seed_trials(parts: StudyParts) -> list[Trial]:
    """Successes between people, first mentions first, on boards with no held-out item."""
    config, dataset, size = parts.config, parts.dataset, parts.game.distractors + 1
    path = Path(str(config.seed_games))
    usable = [
        replace(trial, purpose="seed", system=None, round=None)
        for trial in read_in_world(path, dataset, config.games_options, as_written=True)
        if trial.outcome == "success"
        and is_person(trial.speaker)
        and is_person(trial.listener)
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


def listen_to_games(
    folder: StudyFolder,
    parts: StudyParts,
    versions: Mapping[str, str],
    path: Path,
    options: TableOptions,
) -> dict[str, HumanGames]:
    """Each system's model listens to every description that a person also answered."""
    if parts.game.many_picks:
        raise SignalryError(f"--games holds games with one target, and {folder.path} plays sets")
    trials = read_in_world(path, parts.dataset, options)
    answered = list(filter(is_usable, trials))
    usable = testable(answered, folder, path)
    learned = {trial.pair for trial in answered} - {trial.pair for trial in usable}
    timeouts = sum(t.outcome == "timeout" and t.pair not in learned for t in trials)
    people = [trial for trial in usable if is_person(trial.listener)]
    pairs = by_pair(usable)
    heard = [trial for own in pairs.values() for trial in own]
    among_people = {"people_first_mention": _first_mentions(people), "people_all": people}
    results = {}
    for system, version in versions.items():
        agent = load_agent(folder, parts, system, version)
        right = zip(heard, replay(parts.game, parts.dataset, agent, heard), strict=True)
        alone = [replace(t, outcome="success" if ok else "failure") for t, ok in right]
        turn = Turn(parts.game, stream(CPU, "replay"))
        in_order = list(play_games(None, agent, parts.dataset, pairs, turn))
        results[system] = HumanGames(
            games=path.resolve().name,
            model=version,
            **rates({"first_mention": _first_mentions(alone), "all": alone} | among_people),
            with_history=WithHistory(
                **rates({"all": in_order}),
                by_repetition=by_repetition(in_order),
                people_by_repetition=by_repetition(people),
            ),
            timeouts=timeouts,
            left_out=len(trials) - len(usable) - timeouts,
        )
    return results


def _first_mentions(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.repetition == 1]
