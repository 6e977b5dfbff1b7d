"""A run's folder: which files it holds, and who may write to it."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock, Timeout

from signalry.errors import SignalryError
from signalry.records.corpus import Corpus, read_corpus, write_corpus
from signalry.records.evaluation import Evaluation
from signalry.records.files import PARTIAL, Format, reading, write
from signalry.settings import parse
from signalry.studies import config
from signalry.studies.config import Config

_RUN, _METRICS, _RESULTS = Format("run", 1), Format("metrics", 1), Format("results", 1)
_LOCK = ".lock"
# Removed in this order, so that a folder cut off on the way is still a valid run or none.
_FILES = (
    "acre.json",
    "results.json",
    "corpus.json.gz",
    "last.safetensors",
    "best.safetensors",
    "metrics.jsonl",
    "config.toml",
    "run.json",
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def started(self) -> bool:
        return self._marked and (self.path / "config.toml").exists()

    @property
    def finished(self) -> bool:
        return (self.path / "results.json").exists()

    @property
    def has_history(self) -> bool:
        return (self.path / "metrics.jsonl").exists()

    @property
    def _marked(self) -> bool:
        return (self.path / "run.json").exists()

    def checkpoint(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"

    def check_free(self, *, overwrite: bool) -> None:
        """Refuses to start here if that would replace anything unasked."""
        with reading(self.path, "a folder for a run"):
            names = {entry.name for entry in self.path.iterdir()} if self.path.exists() else set()
        if self._marked:
            self.manifest()
        if self.started and not overwrite:
            raise SignalryError(
                f"{self.path} already holds a run; add --resume to continue it or --overwrite "
                "to replace it, or name another folder"
            )
        if self._marked and (overwrite or not names & set(_FILES[:-1])):
            return
        if any(not (name.startswith(".") or name.endswith(PARTIAL)) for name in names):
            raise SignalryError(f"{self.path} holds other files; name a new or empty folder")

    @staticmethod
    def check_not_own(out: Path) -> None:
        if out.name in _FILES and RunFolder(out.parent).started:
            raise SignalryError(f"{out} is one of a run's own files; name another")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so a killed run can resume."""
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise SignalryError(f"another process is training in {self.path}") from None
        except OSError as error:
            raise SignalryError(f"cannot write in {self.path}: {error.strerror}") from error
        try:
            yield
        finally:
            lock.release()

    def start(self, settings: Config, facts: dict[str, Any]) -> None:
        for name in _FILES:
            (self.path / name).unlink(missing_ok=True)
        versions = {name: version(name) for name in ("signalry", "torch", "numpy")}
        versions |= {"python": platform.python_version(), "platform": platform.platform()}
        manifest = _RUN.stamp | {"versions": versions} | facts
        write(self.path / "run.json", json.dumps(manifest, indent=2) + "\n")
        stored = config.FORMAT.stamp | settings.model_dump(exclude_none=True)
        write(self.path / "config.toml", tomli_w.dumps(stored))

    def manifest(self) -> dict[str, Any]:
        if not self._marked:
            raise SignalryError(
                f"there is no run at {self.path} (no run.json); `signalry train` without "
                "--resume starts one"
            )
        return self._read_json("run.json", _RUN)

    def threads(self) -> int:
        with reading(self.path / "run.json", "a Signalry run file"):
            return int(self.manifest()["threads"])

    def config(self) -> Config:
        self.manifest()
        path = self.path / "config.toml"
        stored = config.read_settings(path)
        settings = parse(Config, stored, str(path))
        # Defaults would mend a truncated file in silence, so look for its final setting.
        if "messages" not in settings.evaluation.model_fields_set:
            raise SignalryError(f"{path} is cut short or is not a run's config; restore it")
        return settings

    def write_history(self, history: list[dict[str, Any]]) -> None:
        lines = (json.dumps(row | _METRICS.stamp) + "\n" for row in history)
        write(self.path / "metrics.jsonl", "".join(lines))

    def history(self) -> list[dict[str, Any]]:
        path = self.path / "metrics.jsonl"
        with reading(path, "a run's metrics"):
            return [_METRICS.check(json.loads(row), path) for row in path.read_bytes().splitlines()]

    def finish(self, results: Evaluation, corpus: Corpus) -> None:
        write_corpus(self.path / "corpus.json.gz", corpus)
        stored = _RESULTS.stamp | results.model_dump()
        write(self.path / "results.json", json.dumps(stored, indent=2) + "\n")

    def results(self) -> Evaluation:
        if not self.finished:
            raise SignalryError(f"the run at {self.path} has not finished; --resume continues it")
        with reading(self.path / "results.json", "a run's results"):
            return Evaluation.model_validate(self._read_json("results.json", _RESULTS))

    def corpus(self) -> Corpus:
        return read_corpus(self.path / "corpus.json.gz")

    def _read_json(self, name: str, kind: Format) -> dict[str, Any]:
        path = self.path / name
        with reading(path, f"a Signalry {kind.name} file"):
            return kind.check(json.loads(path.read_bytes()), path)
