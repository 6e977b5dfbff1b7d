"""Adds the rounds that people played to a study's results."""

from collections import defaultdict

from signalry.analysis.round_figures import language_figures, model_figures
from signalry.core import merge
from signalry.experiments.people.accuracy import Cell, by_cell, rates
from signalry.records.study_results import (
    HUMAN,
    PartnerResults,
    RoundResults,
    StudyResults,
    SystemResults,
)
from signalry.records.trial import Trial
from signalry.store import LiveStore

_ONLY_SIMULATED = ("fresh_comprehension", "held_out_comprehension", "held_out_generation")
_UNTESTED = dict.fromkeys(_ONLY_SIMULATED) | {
    "undefined": dict.fromkeys(_ONLY_SIMULATED, "it is measured with simulated partners only")
}


def with_people(results: StudyResults, store: LiveStore) -> StudyResults:
    tallies = store.tallies()
    cells = by_cell(tallies)
    spoken: dict[tuple[str | None, int | None], list[Trial]] = defaultdict(list)
    for trial in store.trials(role="speaker", purpose="play"):
        if trial.message:
            spoken[trial.system, trial.round].append(trial)
    partner = f"{results.partner}, then {HUMAN}" if results.systems else HUMAN
    said_before: dict[str, set[str]] = defaultdict(set)
    for round in store.rounds():
        for system, deployed in round.systems.items():
            accuracy = rates(
                {
                    "comprehension": cells.get(Cell(system, round.number, "listener"), []),
                    "generation": cells.get(Cell(system, round.number, "speaker"), []),
                }
            )
            said = spoken[system, round.number]
            texts, meanings = [str(t.message) for t in said], [str(t.concept) for t in said]
            figures = merge(
                accuracy,
                _UNTESTED,
                language_figures(texts, meanings, said_before[system]),
                model_figures(deployed.learned_from, deployed.lambdas),
            )
            row = RoundResults(round=round.number, partner=HUMAN, model=deployed.version, **figures)
            results.systems.setdefault(system, SystemResults(rounds=[])).rounds.append(row)
    together = rates({"success": [tally for tally in tallies if tally.system is None]})
    return results.model_copy(update={"partner": partner, "people": PartnerResults(**together)})
