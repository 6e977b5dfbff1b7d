"""A study's metrics, computed from its stored trials."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from signalry.analysis.round_figures import accuracy_figures, language_figures, model_figures
from signalry.core import merge
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.build import StudyParts
from signalry.experiments.studies.config import CONTROL
from signalry.experiments.studies.versions import read_version, version_name
from signalry.metrics.wording import vocabulary
from signalry.records.study_results import (
    RECORDED,
    SIMULATED,
    PartnerResults,
    RoundResults,
    StudyResults,
    SystemResults,
)
from signalry.records.trial import Role, Trial, accuracy_of, message_text
from signalry.store import TrialStore

ACCURACIES: dict[str, tuple[Role, str]] = {
    "comprehension": ("listener", "play"),
    "generation": ("speaker", "play"),
    "fresh_comprehension": ("listener", "probe"),
    "held_out_comprehension": ("listener", "held out"),
    "held_out_generation": ("speaker", "held out"),
}
_BY_PICTURE = ("comprehension", "generation", "success")
_NOT_FRESH = {
    "fresh_comprehension": None,
    "undefined": {"fresh_comprehension": "this partner keeps no descriptions out of play"},
}


def rates(groups: Mapping[str, Sequence[Trial]]) -> dict[str, Any]:
    """The fields of a `Rates` model, with an accuracy for each named group of trials."""
    return merge(
        *(
            accuracy_figures(name, accuracy_of(trials), by_picture=name in _BY_PICTURE)
            for name, trials in groups.items()
        )
    )


def summarise(
    folder: StudyFolder, parts: StudyParts, store: TrialStore, rounds: int
) -> StudyResults:
    """The results of the first `rounds` rounds."""
    config = parts.config
    partner = RECORDED if config.recorded else SIMULATED
    systems: dict[str, SystemResults] = {}
    said_before: dict[str, set[str]] = {}
    for round in range(1, rounds + 1):
        for system in config.deployed(round):
            find = partial(store.trials, system=system, round=round)
            accuracy = rates({name: find(role=r, purpose=p) for name, (r, p) in ACCURACIES.items()})
            if config.partner != "simulated":
                accuracy["intervals"].pop("fresh_comprehension", None)
                accuracy = merge(accuracy, _NOT_FRESH)
            if system == CONTROL:  # its earlier round is the full system's first
                first = store.trials(system="full", round=1, role="speaker", purpose="probe")
                said_before[system] = vocabulary(message_text(trial.message) for trial in first)
            probes = find(role="speaker", purpose="probe")
            language = language_figures(
                probes,
                [
                    t.concept or parts.dataset.kind(t.speaker_board[t.speaker_targets[0]])
                    for t in probes
                ],
                said_before.setdefault(system, set()),
            )
            name = version_name(system, round - 1)
            version = read_version(folder.model(name))
            model = model_figures(version.learned_from, version.lambdas(system))
            results = RoundResults(
                round=round,
                partner=partner,
                model=name,
                **merge(accuracy, language, model),
            )
            systems.setdefault(system, SystemResults(rounds=[])).rounds.append(results)
    together = [t for t in store.trials(batch="partners") if t.simulated or t.purpose == "people"]
    return StudyResults(
        world=config.world,
        game=config.game,
        agent=config.agent,
        partner=partner,
        partners=PartnerResults(**rates({"success": together})),
        systems=systems,
    )
