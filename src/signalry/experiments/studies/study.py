"""Coupled-learning studies, as Python users meet them. Torch loads only when agents are needed."""

from pathlib import Path
from typing import Any

from signalry.core import Location, SignalryError, showing_progress
from signalry.experiments.folder import StudyFolder
from signalry.experiments.people.folder import LiveFolder
from signalry.experiments.studies.config import resolve_study
from signalry.records.study_results import HUMAN, StudyResults
from signalry.records.trial import Role, Trial

MAUVE_MODEL = "openai-community/gpt2-large"


class Study:
    """A study's folder, opened for reading."""

    def __init__(self, path: Location) -> None:
        self.path = Path(path)
        self._folder = StudyFolder(self.path)
        self._config = self._folder.config()
        self._live = LiveFolder(self.path)

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, resolved."""
        return self._config.model_dump()

    @property
    def results(self) -> StudyResults:
        """Accuracy and language, by system and round. Those with people are as of now."""
        results = self._folder.results()
        if not self._live.served:
            return results
        from signalry.experiments.people.results import with_people

        with self._live.open() as store:
            return with_people(results, store)

    def trials(
        self,
        *,
        system: str | None = None,
        round: int | None = None,
        role: Role | None = None,
        purpose: str | None = None,
    ) -> list[Trial]:
        """The stored trials that match, in the order played; people's come last."""
        from signalry.store import TrialStore

        with TrialStore(self._folder.database) as store:
            trials = store.trials(system=system, round=round, role=role, purpose=purpose)
        if self._live.served:
            with self._live.open() as live:
                trials += live.trials(system=system, round=round, role=role, purpose=purpose)
        return trials

    def evaluate(
        self, *, games: Location | None = None, mauve: bool = False, mauve_model: str = MAUVE_MODEL
    ) -> StudyResults:
        """The results, and on request comprehension of people's real `games`, and MAUVE."""
        results = self.results
        if games is not None:
            from signalry.experiments.studies.real_games import listen_to_games

            for system, figures in listen_to_games(self._folder, Path(games)).items():
                results.systems[system].human_games = figures
        if mauve:
            self._add_mauve(results, mauve_model)
        return results

    def _add_mauve(self, results: StudyResults, model: str) -> None:
        if self._config.world != "tangrams" and results.partner != HUMAN:
            raise SignalryError("MAUVE needs people's descriptions, which only tangrams have")
        from signalry.analysis.mauve import Mauve
        from signalry.metrics.labels import UndefinedError

        def said(**which: Any) -> list[str]:
            return [str(trial.message) for trial in self.trials(**which) if trial.message]

        for part in results.by_partner():
            # What a system hears on the probe boards is what people called those targets.
            heard = said(system=self._config.systems[0], round=1, role="listener", purpose="probe")
            purpose = "probe"
            if part.partner == HUMAN:
                played = self.trials(role="listener", purpose="play")
                heard = [str(t.message) for t in played if t.message and not t.simulated]
                purpose = "play"
            measure = Mauve(heard, model)
            for system, figures in part.systems.items():
                for row in figures.rounds:
                    texts = said(system=system, round=row.round, role="speaker", purpose=purpose)
                    try:
                        row.mauve = measure.score(texts)
                        row.undefined.pop("mauve", None)
                    except UndefinedError as reason:
                        row.undefined["mauve"] = str(reason)


def learn(
    out: Location,
    *,
    config: Location | None = None,
    resume: bool = False,
    overwrite: bool = False,
    log: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Study:
    """Runs a study in the folder `out`: systems play with simulated partners, and learn.

    Settings combine as they do for `train`.
    """
    folder = StudyFolder(Path(out))
    stored = folder.config() if resume else None
    resolved = resolve_study(Path(config) if config else None, settings, stored)
    if not resolved.rounds:
        raise SignalryError("rounds = 0: only `signalry serve` starts a study without any")
    if overwrite and LiveFolder(folder.path).served:
        raise SignalryError(
            f"people have played in {out}, so --overwrite will not replace it; name another folder"
        )
    if folder.needs_work(resolved, resume=resume, overwrite=overwrite):
        from signalry.experiments.studies.rounds import Rounds

        with showing_progress(progress):
            folder.carry_out(Rounds(folder, resolved), resume=resume, overwrite=overwrite, log=log)
    return Study(out)
