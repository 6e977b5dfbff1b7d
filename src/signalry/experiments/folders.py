"""The folders of runs and of studies."""

import json
from pathlib import Path
from typing import Any

from signalry.core import Format, merge, parse, reading, write
from signalry.core.address import is_url
from signalry.experiments.folder import ExperimentFolder
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.tracking import scalars
from signalry.records import acre
from signalry.records.corpus import Corpus, read_corpus, write_corpus
from signalry.records.evaluation import Evaluation
from signalry.records.study_results import StudyResults

_METRICS = Format("metrics", 1)
_COUNTS = ("games", "messages", "round", "trials")  # not worth charting


class RunFolder(ExperimentFolder[RunConfig, Evaluation]):
    format, results_format = Format("run", 1), Format("results", 1)
    command = "train"
    config_type, results_type = RunConfig, Evaluation
    products = (
        "students/*/*",
        "evaluations/*.json",
        acre.FILE,
        "corpus.json.gz",
        "metrics.jsonl",
        "last.safetensors",
        "best.safetensors",
    )
    final_setting = "evaluation.messages"
    _rows_tracked = 0

    @property
    def has_history(self) -> bool:
        return (self.path / "metrics.jsonl").exists()

    @property
    def has_descriptions(self) -> bool:
        """False for runs of the first release, which read `description` as an attribute."""
        return bool(self.manifest().get("descriptions"))

    @property
    def lists_all_unseen(self) -> bool:
        """False for runs of the first release, which took what their stored games lack as seen."""
        return bool(self.manifest().get("lists_all_unseen"))

    def checkpoint(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"

    def write_history(self, history: list[dict[str, Any]]) -> None:
        lines = (json.dumps(row | _METRICS.stamp) + "\n" for row in history)
        write(self.path / "metrics.jsonl", "".join(lines))
        self._track_history(history)

    def history(self) -> list[dict[str, Any]]:
        path = self.path / "metrics.jsonl"
        with reading(path, "a run's metrics"):
            return [_METRICS.check(json.loads(row), path) for row in path.read_bytes().splitlines()]

    def finish(self, results: Evaluation, corpus: Corpus) -> None:
        write_corpus(self.path / "corpus.json.gz", corpus)
        self._track_history(history := self.history())
        self._track(history[-1]["step"], _charted("test", results.model_dump()))
        self.write_results(results)

    def evaluation(self, name: str | None) -> Path:
        """The file of a named evaluation; for None, that of the run's final test."""
        return self.path / "evaluations" / f"{name}.json" if name else self._results

    def write_evaluation(self, name: str, arguments: dict[str, Any], result: Evaluation) -> None:
        content = {"arguments": arguments} | result.model_dump()
        self._write_json(self.evaluation(name), self.results_format, content)

    def read_evaluation(self, name: str | None) -> Evaluation:
        return self._read_results(self.evaluation(name))

    def corpus(self) -> Corpus:
        return read_corpus(self.path / "corpus.json.gz")

    def _track_history(self, history: list[dict[str, Any]]) -> None:
        for row in history[self._rows_tracked :]:
            self._track(row["step"], figures_of(row))
        self._rows_tracked = len(history)


class StudyFolder(ExperimentFolder[StudyConfig, StudyResults]):
    format, results_format = Format("study", 1), Format("study results", 1)
    command = "learn"
    config_type, results_type = StudyConfig, StudyResults
    products = ("evaluations/*-????????????.json", "trials.sqlite*", "models/*.safetensors")
    final_setting = "schedule.probe_trials"

    def _start(self, settings: StudyConfig, facts: dict[str, Any]) -> None:
        super()._start(settings, facts | {"settings": settings.model_dump()})

    def config(self) -> StudyConfig:
        """Refuses an edited config, under which stored trials would mean something else."""
        settings = super().config()
        begun = parse(StudyConfig, self.manifest().get("settings", {}), str(self._manifest))
        begun.check_same(settings, self._manifest)
        return settings

    def write_results(self, results: StudyResults) -> None:
        for system, row in sorted(results.rows, key=lambda pair: pair[1].round):
            self._track(row.round, _charted(f"{system}, {results.partner} partner", dict(row)))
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


def stored_player(name: str) -> tuple[RunFolder | StudyFolder | None, str]:
    """The folder that RUN, STUDY or STUDY:SYSTEM names, if any, and the system."""
    if is_url(name):
        return None, ""
    path = Path(name).expanduser()
    for folder in (RunFolder(path), StudyFolder(path)):
        if folder.exists:
            return folder, ""
    before, _, system = str(path).rpartition(":")
    study = StudyFolder(Path(before))
    return (study, system) if before and study.exists else (None, "")


def figures_of(row: dict[str, Any]) -> dict[str, float]:
    """The numbers in a row of a run's history, with names such as validation/accuracy.seen."""
    sections = ("training", "validation", "logged")
    return merge(*(_charted(section, row.get(section, {})) for section in sections))


def _charted(section: str, figures: dict[str, Any]) -> dict[str, float]:
    return scalars(section, {key: value for key, value in figures.items() if key not in _COUNTS})


def check_not_stored(out: Path) -> None:
    """Refuses an output that would replace a file of any run or study."""
    for parent in out.resolve().parents[:2]:
        for folder in (RunFolder(parent), StudyFolder(parent)):
            if folder.exists:
                folder.check_not_own(out)
