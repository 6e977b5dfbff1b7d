"""Coupled-learning studies, as Python users meet them. Torch loads only when agents are needed."""

from pathlib import Path
from typing import Any

from signalry.errors import SignalryError
from signalry.records.study_results import StudyResults
from signalry.records.trial import Role, Trial
from signalry.studies.folder import StudyFolder
from signalry.studies.study_config import resolve_study
from signalry.studies.workspace import Location

MAUVE_MODEL = "openai-community/gpt2-large"


class Study:
    """A study's folder, opened for reading."""

    def __init__(self, path: Location) -> None:
        self.path = Path(path)
        self._folder = StudyFolder(self.path)
        self._config = self._folder.config()

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, resolved."""
        return self._config.model_dump()

    @property
    def results(self) -> StudyResults:
        """Accuracy and language, by system and round."""
        return self._folder.results()

    def trials(
        self,
        *,
        system: str | None = None,
        round: int | None = None,
        role: Role | None = None,
        purpose: str | None = None,
    ) -> list[Trial]:
        """The stored trials that match, in the order played."""
        from signalry.store import TrialStore

        with TrialStore(self._folder.database) as store:
            return store.trials(system=system, round=round, role=role, purpose=purpose)

    def evaluate(
        self, *, games: Location | None = None, mauve: bool = False, mauve_model: str = MAUVE_MODEL
    ) -> StudyResults:
        """The results, and on request comprehension of people's real `games`, and MAUVE."""
        results = self.results
        if games is not None:
            from signalry.studies.real_games import listen_to_games

            for system, figures in listen_to_games(self._folder, Path(games)).items():
                results.systems[system].human_games = figures
        if mauve:
            self._add_mauve(results, mauve_model)
        return results

    def _add_mauve(self, results: StudyResults, model: str) -> None:
        if self._config.world != "tangrams":
            raise SignalryError("MAUVE needs people's descriptions, which only tangrams have")
        from signalry.probes.mauve import Mauve

        def said(system: str, round: int, role: Role) -> list[str]:
            trials = self.trials(system=system, round=round, role=role, purpose="probe")
            return [str(trial.message) for trial in trials]

        # What a system hears on the probe boards is what people called those targets.
        measure = Mauve(said(self._config.systems[0], 1, "listener"), model)
        for system, figures in results.systems.items():
            for row in figures.rounds:
                row.mauve = measure.score(said(system, row.round, "speaker"))
                row.undefined.pop("mauve", None)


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
    if folder.needs_work(resolved, resume=resume, overwrite=overwrite):
        from signalry.studies.rounds import Rounds

        folder.carry_out(
            Rounds(folder, resolved), resume=resume, overwrite=overwrite, shown=progress, log=log
        )
    return Study(out)
