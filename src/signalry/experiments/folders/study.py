"""The folder of a study: its trials and its models."""

from pathlib import Path
from typing import Any

from signalry.core import Format, SignalryError
from signalry.experiments.folders.base import HASH, ExperimentFolder
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.tracking import charted
from signalry.records.study_results import StudyResults


class StudyFolder(ExperimentFolder[StudyConfig, StudyResults]):
    format, results_format = Format("study", 1), Format("study results", 1)
    command = "learn"
    config_type, results_type = StudyConfig, StudyResults
    products = (
        *(f"evaluations/{kind}-{HASH}.json" for kind in ("games", "mauve")),
        *(f"trials.sqlite{part}" for part in ("", "-journal", "-wal", "-shm")),
    )
    reserved = ("models/*.safetensors",)
    final_setting = "schedule.probe_trials"

    def _start(self, settings: StudyConfig, facts: dict[str, Any]) -> None:
        super()._start(settings, facts | {"settings": settings.model_dump()})

    def config(self) -> StudyConfig:
        """Refuses an edited config, under which stored trials would mean something else."""
        settings = super().config()
        self._begun().check_same(settings, self._manifest)
        return settings

    def _begun(self) -> StudyConfig:
        return StudyConfig.of_stored(self.manifest().get("settings", {}), self._manifest)

    @staticmethod
    def models(config: StudyConfig) -> dict[str, tuple[str, int]]:
        """The models that `learn` trains, by name, each with its system and rounds learned."""
        rounds = range(1, config.rounds + 1)
        later = {f"{system}-{n}": (system, n) for n in rounds for system in config.systems}
        return {"seed": (config.systems[0], 0), **later} if config.systems else {}

    def _named_products(self) -> list[Path]:
        present = self._matching(*self.reserved)
        trained = self.models(self._begun()) if present else {}
        return [path for path in present if path.stem in trained]

    def _check_replaceable(self, settings: StudyConfig) -> None:
        super()._check_replaceable(settings)
        own = self._named_products()
        for path in map(self.model, self.models(settings)):
            if path.exists() and path not in own:
                raise SignalryError(
                    f"{path} is not from this study's `learn`, and the new study needs that name; "
                    "move it away"
                )

    def write_results(self, results: StudyResults) -> None:
        for system, row in sorted(results.rows, key=lambda pair: pair[1].round):
            self._track(row.round, charted(f"{system}, {results.partner} partner", dict(row)))
        super().write_results(results)

    def as_played(self) -> StudyConfig:
        """The config of a finished study, whose callback may have stopped it before `rounds`."""
        rounds = [row.round for _, row in self.results().rows]
        return self.config().model_copy(update={"rounds": max(rounds, default=0)})

    @property
    def database(self) -> Path:
        return self.path / "trials.sqlite"

    def model(self, version: str) -> Path:
        return self.path / "models" / f"{version}.safetensors"
