"""A study's metrics, computed from its stored trials."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from signalry.analysis.round_figures import language_figures, model_figures
from signalry.core import merge
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.build import StudyParts
from signalry.experiments.studies.config import CONTROL
from signalry.experiments.studies.versions import read_version, version_name
from signalry.metrics.intervals import FEWEST_GROUPS, Interval, grouped, share_interval
from signalry.metrics.wording import vocabulary
from signalry.records.study_results import (
    ONE_PICK,
    RECORDED,
    SIMULATED,
    PartnerResults,
    RoundResults,
    StudyResults,
    SystemResults,
)
from signalry.records.trial import Role, Trial, Trials, message_text
from signalry.store import TrialStore

ACCURACIES: dict[str, tuple[Role, str]] = {
    "comprehension": ("listener", "play"),
    "generation": ("speaker", "play"),
    "fresh_comprehension": ("listener", "probe"),
    "held_out_comprehension": ("listener", "held out"),
    "held_out_generation": ("speaker", "held out"),
}
_NO_TRIAL = "there is no such trial"
_NOT_FRESH = {
    "fresh_comprehension": None,
    "undefined": {"fresh_comprehension": "this partner keeps no descriptions out of play"},
}


def rates(groups: Mapping[str, Sequence[Trial]]) -> dict[str, Any]:
    """The fields of a `Rates` model, with each group's share of successes. Errors do not count."""
    fields: dict[str, Any] = {"intervals": {}, "trials": {}, "outcomes": {}, "undefined": {}}
    for name, trials in groups.items():
        counted = [trial for trial in trials if trial.outcome != "error"]
        fields[name], fields["trials"][name] = Trials(counted).success, len(counted)
        if len(counted) < len(trials):
            fields["outcomes"][name] = dict(Counter(trial.outcome for trial in trials))
        fields["intervals"] |= _interval(name, ((t.pair, t.outcome == "success") for t in counted))
        if not counted:
            fields["undefined"][name] = "every trial was an error" if trials else _NO_TRIAL
    return fields


def _interval(name: str, scores: Iterable[tuple[str | None, float]]) -> dict[str, Interval]:
    """Over the scores' pairs, if they have any, since one pair's trials are not independent."""
    groups = grouped(scores)
    return {name: share_interval(groups)} if len(groups) >= FEWEST_GROUPS else {}


def _by_picture(name: str, trials: Sequence[Trial]) -> dict[str, Any]:
    key = f"{name}_by_picture"
    if shares := [(t.pair, t.accuracy) for t in trials if t.accuracy is not None]:
        return {key: fmean(share for _, share in shares), "intervals": _interval(key, shares)}
    return {key: None, "undefined": {key: ONE_PICK if trials else _NO_TRIAL}}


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
            found = {name: find(role=r, purpose=p) for name, (r, p) in ACCURACIES.items()}
            accuracy = rates(found)
            pictures = [_by_picture(name, found[name]) for name in ("comprehension", "generation")]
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
                **merge(accuracy, *pictures, language, model),
            )
            systems.setdefault(system, SystemResults(rounds=[])).rounds.append(results)
    together = [t for t in store.trials(batch="partners") if t.simulated or t.purpose == "people"]
    return StudyResults(
        world=config.world,
        game=config.game,
        agent=config.agent,
        partner=partner,
        partners=PartnerResults(
            **merge(rates({"success": together}), _by_picture("success", together))
        ),
        systems=systems,
    )
