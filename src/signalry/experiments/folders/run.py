"""The folder of a run: its checkpoints, history, corpus and evaluations."""

import json
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from signalry.core import Format, SignalryError, merge, reading, write
from signalry.experiments.folders.base import HASH, ExperimentFolder
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.tracking import charted
from signalry.games.settings import ALL_GAMES
from signalry.records.corpus import Corpus, read_corpus, write_corpus
from signalry.records.evaluation import Evaluation

_METRICS = Format("metrics", 1)


class RunFolder(ExperimentFolder[RunConfig, Evaluation]):
    format, results_format = Format("run", 1), Format("results", 1)
    command = "train"
    config_type, results_type = RunConfig, Evaluation
    products = (
        "acre.json",
        "corpus.json.gz",
        "metrics.jsonl",
        "last.safetensors",
        "best.safetensors",
    )
    reserved = ("best-*.safetensors", f"evaluations/*-{HASH}.json")
    final_setting = "evaluation.messages"
    _rows_tracked = 0

    @property
    def has_history(self) -> bool:
        return (self.path / "metrics.jsonl").exists()

    def checkpoint(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"

    def served_version(self) -> str:
        """Names its best weights for people's trials, and copies them if training may go on."""
        finished, weights = self.finished, self.checkpoint("best").read_bytes()
        name = f"best-{sha256(weights).hexdigest()[:8]}"
        if not finished:
            write(self.checkpoint(name), weights)
        return name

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
        self._track(history[-1]["step"], charted("test", results.model_dump()))
        self.write_results(results)

    def evaluation(self, name: str | None) -> Path:
        """The file of a named evaluation; for None, that of the run's final test."""
        return self.path / "evaluations" / f"{name}.json" if name else self._results

    def write_evaluation(self, name: str, arguments: dict[str, Any], result: Evaluation) -> None:
        content = {"arguments": arguments} | result.model_dump()
        self._write_json(self.evaluation(name), self.results_format, content)

    def read_evaluation(self, name: str | None) -> Evaluation:
        return self._read_results(self.evaluation(name))

    def _read_results(self, path: Path) -> Evaluation:
        results = super()._read_results(path)
        if results.chosen_by is None and "-last-" not in path.name:  # earlier releases did not say
            results.chosen_by = self.config().chosen_by
        return results

    def corpus(self) -> Corpus:
        self.check_finished()
        return read_corpus(self.path / "corpus.json.gz")

    @property
    def played_against(self) -> bool:
        return super().played_against or any(one.played_against for one in self._students())

    def _students(self) -> list["RunFolder"]:
        """The runs of a sweep's fresh students."""
        return list(map(RunFolder, self._matching(f"students/{HASH}", f"students/{HASH}+{HASH}")))

    def _named_products(self) -> list[Path]:
        inner = [path for student in self._students() for path in student._own_files()]
        tests = self._matching(f"evaluations/*-best-{HASH}.json", f"evaluations/*-last-{HASH}.json")
        return [*inner, *filter(self._is_own_test, tests)]

    def _is_own_test(self, path: Path) -> bool:
        """A test is named for its game, so old-ref-best-HASH.json is a user's copy."""
        with suppress(SignalryError):
            if (game := self._read_results(path).game) in ALL_GAMES:
                return path.name.startswith(f"{game}-")
        return bool(re.fullmatch("[a-z0-9-]+", path.stem))

    def _track_history(self, history: list[dict[str, Any]]) -> None:
        for row in history[self._rows_tracked :]:
            self._track(row["step"], figures_of(row))
        self._rows_tracked = len(history)


def figures_of(row: dict[str, Any]) -> dict[str, float]:
    """The numbers in a row of a run's history, with names such as validation/accuracy.seen."""
    sections = ("training", "validation", "logged")
    return merge(*(charted(section, row.get(section, {})) for section in sections))
