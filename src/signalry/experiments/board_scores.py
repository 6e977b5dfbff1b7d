"""How one run or one system of a study did on each board, so that two can be paired."""

import zlib
from collections import defaultdict
from collections.abc import Hashable
from statistics import fmean

from signalry.core import progress_bar
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.runs.run import config_for_test

Scores = dict[str, dict[Hashable, float | None]]  # by measure, and then by board


def board_scores(folder: RunFolder | StudyFolder, system: str, games: int) -> Scores:
    return _of_run(folder, games) if isinstance(folder, RunFolder) else _of_study(folder, system)


def _of_run(folder: RunFolder, games: int) -> Scores:
    from signalry.core.device import using_threads
    from signalry.experiments.runs.build import load_run

    config = config_for_test(folder.config(), test_games=games, seed=0, device="auto")
    # Boards that shared images would not be independent.
    evaluator = load_run(folder, config).evaluator(pooled=False)
    games = evaluator.available(games)
    scores: Scores = defaultdict(dict)
    with using_threads(config.threads), progress_bar("compare", games) as bar:
        for played in evaluator.play(range(games)):
            layouts = played.deal.layouts()
            deal = _checksum(layouts)
            for layout, accuracy in zip(layouts, played.accuracy.tolist(), strict=True):
                key = deal, len(scores["accuracy.all"])
                for part in ("all", "seen" if layout["seen"] else "unseen"):
                    scores[f"accuracy.{part}"][key] = accuracy
            bar.reach(len(scores["accuracy.all"]))
    return scores


def _of_study(folder: StudyFolder, system: str) -> Scores:
    from signalry.experiments.studies.summary import ACCURACIES
    from signalry.store import TrialStore

    last = folder.results().systems[system].rounds[-1]
    scores: Scores = {}
    with TrialStore(folder.database) as store:
        for name, (role, purpose) in ACCURACIES.items():
            trials = store.trials(system=system, round=last.round, role=role, purpose=purpose)
            deal = _checksum([(t.speaker_board, t.speaker_targets) for t in trials])
            boards = defaultdict(list)
            for number, trial in enumerate(trials):
                if trial.outcome != "error":
                    boards[deal, trial.pair or number].append(trial)
            # A pair's trials on its board count as one, weighted so that the mean is the study's.
            size = fmean(map(len, boards.values())) if boards else 1
            scores[name] = {
                key: sum(t.outcome == "success" for t in own) / size for key, own in boards.items()
            }
            scores[f"{name}_by_picture"] = {
                key: sum(t.score for t in own) / size for key, own in boards.items()
            }
    return {name: own for name, own in scores.items() if getattr(last, name, None) is not None}


def _checksum(boards: object) -> int:
    """Boards are paired only if they were dealt together, and not where two are alike by chance."""
    return zlib.crc32(repr(boards).encode())
