"""The folders of runs and of studies."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from mimetypes import guess_type
from pathlib import Path
from typing import Any

from signalry.agents.emergent.settings import SYSTEMS
from signalry.core import Format, SignalryError, merge, reading, write
from signalry.core.address import is_url
from signalry.experiments.folder import ExperimentFolder
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.tracking import scalars
from signalry.games.settings import GAMES, RECONSTRUCTION
from signalry.records.corpus import Corpus, read_corpus, write_corpus
from signalry.records.evaluation import Evaluation
from signalry.records.study_results import StudyResults

_METRICS = Format("metrics", 1)
_COUNTS = ("games", "messages", "round", "trials")  # not worth charting
_HASH = "[0-9a-f]{12}"
# The start of a sample, a JSON Lines export or a report.
_OUTPUT = re.compile(
    rb'.*"format": "signalry\.|\[[\d, ]*\]\n|(?s:.{,999})"generator" content="Signalry '
)


class RunFolder(ExperimentFolder[RunConfig, Evaluation]):
    format, results_format = Format("run", 1), Format("results", 1)
    command = "train"
    config_type, results_type = RunConfig, Evaluation
    products = (
        rf"evaluations/[a-z0-9-]+-(best|last)-{_HASH}\.json",
        r"acre\.json",
        r"corpus\.json\.gz",
        r"metrics\.jsonl",
        r"(last|best)\.safetensors",
        r"best-[0-9a-f]{8}\.safetensors",
    )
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
        name = _served_name(weights)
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
        paths = sorted(self.path.glob("students/*/"))
        return [
            RunFolder(path) for path in paths if re.fullmatch(rf"{_HASH}(\+{_HASH})?", path.name)
        ]

    def _own_files(self) -> list[Path]:
        inner = [path for student in self._students() for path in student._own_files()]
        return inner + super()._own_files()

    def _wrote(self, path: Path) -> bool:
        if path.parent == self.path / "evaluations":  # old-ref-best-HASH.json is a user's copy
            with suppress(SignalryError):
                game = self._read_results(path).game
                return game not in (*GAMES, RECONSTRUCTION) or path.name.startswith(f"{game}-")
        elif path.name.startswith("best-"):  # and so is best-20250101.safetensors
            with reading(path, "a checkpoint"):
                return path.stem == _served_name(path.read_bytes())
        return super()._wrote(path)

    def _track_history(self, history: list[dict[str, Any]]) -> None:
        for row in history[self._rows_tracked :]:
            self._track(row["step"], figures_of(row))
        self._rows_tracked = len(history)


class StudyFolder(ExperimentFolder[StudyConfig, StudyResults]):
    format, results_format = Format("study", 1), Format("study results", 1)
    command = "learn"
    config_type, results_type = StudyConfig, StudyResults
    products = (
        rf"evaluations/(games|mauve)-{_HASH}\.json",
        r"trials\.sqlite(-journal|-wal|-shm)?",
        rf"models/(seed|({'|'.join(SYSTEMS)})-[1-9]\d*)\.safetensors",
    )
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

    def _wrote(self, path: Path) -> bool:
        if path.suffix == ".safetensors":
            return path.stem in self.models(self._begun())
        return super()._wrote(path)

    def _check_replaceable(self, settings: StudyConfig) -> None:
        super()._check_replaceable(settings)
        for path in map(self.model, self.models(settings)):
            if path.exists() and not self._wrote(path):
                raise SignalryError(
                    f"{path} is not from this study's `learn`, and the new study needs that name; "
                    "move it away"
                )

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


def _served_name(weights: bytes) -> str:
    return f"best-{sha256(weights).hexdigest()[:8]}"


def _charted(section: str, figures: dict[str, Any]) -> dict[str, float]:
    return scalars(section, {key: value for key, value in figures.items() if key not in _COUNTS})


def check_not_stored(
    out: Path, source: Path | None = None, inputs: Iterable[tuple[str, Path]] = ()
) -> None:
    """Refuses an output that would replace one of `inputs`, or what a run or study holds or reads.

    That goes for the one at `source`, and for any that the output lies in.
    """
    above = [*out.resolve().parents, *out.parent.resolve().joinpath(out.name).parents]
    needed = list(inputs)
    for path in dict.fromkeys(filter(None, (source, *above))):
        for folder in (RunFolder(path), StudyFolder(path)):
            if folder.exists:
                folder.check_not_own(out)
                with suppress(SignalryError):  # the run.json there may be another program's
                    needed += folder.config().inputs()
    for setting, path in needed:
        if out.is_file() and path.exists() and _is_read(out, setting, path):
            raise SignalryError(
                f"writing {out} would replace an input ({setting}: {path}); name another file"
            )
    if out.is_file() and (guess_type(out.resolve())[0] or "").startswith("image/"):
        raise SignalryError(f"{out} is an image, which a table of items may need; name another")


def _is_read(file: Path, setting: str, path: Path) -> bool:
    if not path.is_dir():
        return file.samefile(path)
    if stored_player(str(path))[0] or not file.resolve().is_relative_to(path.resolve()):
        return False
    with file.open("rb") as content:  # users do keep their outputs in the folder of their data
        return setting != "data" or not _OUTPUT.match(content.read(2**20).lstrip())
