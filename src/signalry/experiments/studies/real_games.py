"""Tests a study's listeners on people's recorded games."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import torch

from signalry.agents.language.agent import LanguageAgent
from signalry.agents.language.compact_family import CompactFamily
from signalry.agents.language.memory import evidence
from signalry.agents.language.player import picks_from
from signalry.analysis.conventions import by_repetition
from signalry.analysis.round_figures import accuracy_figures, interval_of
from signalry.core import SignalryError, merge
from signalry.core.device import CPU
from signalry.core.random import stream
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.build import StudyParts
from signalry.experiments.studies.leaks import testable
from signalry.experiments.studies.pairs import Pairs, by_pair, is_usable, read_in_world
from signalry.experiments.studies.summary import rates
from signalry.experiments.studies.versions import load_agent, read_version
from signalry.formats.tables import TableOptions
from signalry.games.boards import as_sets
from signalry.records.accuracy import Accuracy, Tally
from signalry.records.conventions import RepetitionFigures
from signalry.records.study_results import HumanGames, WithHistory
from signalry.records.trial import Trial, is_person, message_text

_Tallies = dict[int | None, list[Tally]]  # by repetition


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
    first_mentions = [trial for trial in people if trial.repetition == 1]
    of_people = rates({"people_first_mention": first_mentions, "people_all": people})
    people_by_repetition = by_repetition(people)
    if isinstance(parts.family, CompactFamily):
        texts = [message_text(trial.message) for trial in usable]
        if not folder.played_against:  # players may be forgotten, so no cache keeps their words
            texts += chain(*(read_version(folder.model(name)).words for name in versions.values()))
        parts.family.expect(texts)
    games = _Games(parts, by_pair(usable))
    results = {}
    for system, version in versions.items():
        alone, in_order = games.heard_by(load_agent(folder, parts, system, version))
        first = accuracy_figures("first_mention", Accuracy.of(alone[1]))
        results[system] = HumanGames(
            games=path.resolve().name,
            model=version,
            **merge(first, accuracy_figures("all", _together(alone)), of_people),
            with_history=WithHistory(
                **accuracy_figures("all", _together(in_order)),
                by_repetition=[
                    _rescored(row, in_order[row.repetition]) for row in games.by_repetition
                ],
                people_by_repetition=people_by_repetition,
            ),
            timeouts=timeouts,
            left_out=len(trials) - len(usable) - timeouts,
        )
    return results


def _together(tallies: _Tallies) -> Accuracy:
    return Accuracy.of(chain.from_iterable(tallies.values()))


def _rescored(row: RepetitionFigures, tallies: Sequence[Tally]) -> RepetitionFigures:
    """The figures of the same descriptions, with another listener's accuracy."""
    score = Accuracy.of(tallies).score
    intervals = {"accuracy": interval} if (interval := interval_of(score)) else {}
    return row.model_copy(update={"accuracy": score.value, "intervals": row.intervals | intervals})


class _Games:
    """Recorded trials, with what memory adds to each.

    Memory holds what was said of each target, whatever was picked, so it is the same for every
    listener. And it is added to a listener's scores, so those serve with and without it.
    """

    def __init__(self, parts: StudyParts, pairs: Pairs) -> None:
        self._game, memory = parts.game, parts.config.memory
        self.by_repetition = by_repetition([trial for own in pairs.values() for trial in own])
        self._by_size: dict[int, list[Trial]] = defaultdict(list)
        added = defaultdict(list)
        for own in pairs.values():
            for number, trial in enumerate(own):
                board, text = trial.listener_board, message_text(trial.message)
                self._by_size[len(board)].append(trial)
                added[len(board)].append(evidence(board, text, own[:number], memory))
        self._evidence = {size: torch.tensor(rows) for size, rows in added.items()}

    def heard_by(self, agent: LanguageAgent) -> tuple[_Tallies, _Tallies]:
        """This listener's outcomes, with no history and then with it."""
        alone: _Tallies = defaultdict(list)
        in_order: _Tallies = defaultdict(list)
        for size, trials in self._by_size.items():
            boards = [trial.listener_board for trial in trials]
            texts = [message_text(trial.message) for trial in trials]
            targets = as_sets([trial.listener_targets for trial in trials], size)
            scores = agent.scores(boards, texts, stream(CPU, "replay"))
            for tallies, own in ((alone, scores), (in_order, scores + self._evidence[size])):
                ended = self._game.outcomes(picks_from(own, self._game).places, targets)
                for trial, one in zip(trials, ended, strict=True):
                    tally = Tally(trial.pair, one["outcome"], 1, one["accuracy"])
                    tallies[trial.repetition].append(tally)
        return alone, in_order
