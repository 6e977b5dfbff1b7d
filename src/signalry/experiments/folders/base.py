"""What the folders of runs and studies share: a manifest, config, lock and results, and resuming.

A folder's own files are known by their names, and only those are ever removed.
"""

import json
import platform
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import tomli_w
from pydantic import BaseModel

from signalry.core import Format, SignalryError, flatten, reading, warn, write
from signalry.core.files import LEFTOVER, PARTIAL, locked
from signalry.core.source import source_hash
from signalry.experiments import config, tracking
from signalry.experiments.config import ExperimentConfig, advice_for_change
from signalry.experiments.divergence import explaining_divergence
from signalry.experiments.migration.logs import unmarked_logs
from signalry.experiments.people.folder import LiveFolder

C = TypeVar("C", bound=ExperimentConfig)
R = TypeVar("R", bound=BaseModel)
HASH = "[0-9a-f]" * 12  # in a pattern for a file's name
_GUEST = Format("guest", 1)


class Work(Protocol):
    def begin(self) -> dict[str, Any]:
        """Prepares new work. Returns what its manifest should record, such as the device."""

    def complete(self) -> None: ...


class ExperimentFolder(Generic[C, R]):
    format: Format  # its name also names the manifest, as in run.json
    results_format: Format
    command: str
    config_type: type[C]
    results_type: type[R]
    # Patterns for the files that it makes, the latest first. Starting anew removes them.
    products: tuple[str, ...]
    # Wider patterns, which a user's copies may match too. No output may take such a name.
    reserved: tuple[str, ...]
    # Defaults would silently fill in a truncated config, so its final setting must be there.
    final_setting: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / f"{self.format.name}.json"
        self._config = path / "config.toml"
        self._results = path / "results.json"
        self._guest = path / "played-against.json"
        self._track: tracking.Tracker = tracking.untracked

    @property
    def exists(self) -> bool:
        return self._manifest.exists()

    @property
    def started(self) -> bool:
        return self._manifest.exists() and self._config.exists()

    @property
    def finished(self) -> bool:
        return self._results.exists()

    @property
    def played_against(self) -> bool:
        """Whether people have met its agents, here or in another study."""
        return LiveFolder(self.path).served or self._guest.exists()

    def note_guest(self) -> None:
        """Records that people meet its agents in another study."""
        with suppress(SignalryError):  # whoever cannot write here cannot overwrite it either
            self._write_json(self._guest, _GUEST, {})

    def start_or_resume(
        self,
        settings: C,
        work: Callable[[], Work],
        *,
        resume: bool,
        overwrite: bool = False,
        log: str | None = None,
    ) -> None:
        """Starts or resumes the work, unless it has finished. Never overwrites unasked."""
        if resume and overwrite:
            raise SignalryError("--resume and --overwrite contradict each other; choose one")
        tracking.check_tracker(log)
        if resume:
            self.check_resumable(settings)
            if self.finished:
                return
            if (callbacks := self.config().callbacks) and not settings.callbacks:
                warn(f"it goes on without {', '.join(callbacks)}; give them again to keep them")
        else:
            self.check_free(overwrite=overwrite)
            self._check_replaceable(settings)
        with explaining_divergence(settings, updated=False):
            loaded = work()
            facts = {} if resume else loaded.begin()
        with self.locked(), explaining_divergence(settings):
            # Again, because another process may have started here while this one loaded.
            if resume:
                self._check_unchanged(settings)
            else:
                self.check_free(overwrite=overwrite)
                self._start(settings, facts)
            for leftover in self._matching(*(name + LEFTOVER for name in self._all_names())):
                leftover.unlink(missing_ok=True)
            with tracking.tracking(log, self.path, self.config().model_dump()) as self._track:
                loaded.complete()

    def _check_unchanged(self, wanted: C) -> None:
        for key, (was, now) in self.config().differences(wanted).items():
            raise SignalryError(
                f"the {self.format.name} at {self.path} has {key} = {was!r} and cannot go on "
                f"with {now!r}; leave that setting out, or {advice_for_change(key)}"
            )

    def check_resumable(self, wanted: C) -> None:
        self._check_unchanged(wanted)
        for name, began_with in self.manifest().get("code", {}).items():
            if name in wanted.own_code() and source_hash(name) not in (began_with, None):
                warn(
                    f"the code of {name} has changed since the {self.format.name} at {self.path} "
                    "began, so what it holds is from the old code; --overwrite starts anew"
                )

    def check_free(self, *, overwrite: bool) -> None:
        """Refuses to start here if that would replace anything unasked."""
        with reading(self.path, f"a folder for a {self.format.name}"):
            names = [entry.name for entry in self.path.iterdir()] if self.path.exists() else []
        if self._manifest.exists():
            self.manifest()
            if overwrite and self.played_against:
                raise SignalryError(
                    f"people have played against the agents in {self.path}, so --overwrite will "
                    "not replace them; name another folder"
                )
            if not overwrite and self._own_files() != [self._manifest]:
                raise SignalryError(
                    f"{self.path} already holds a {self.format.name}; add --resume to continue "
                    "it or --overwrite to replace it, or name another folder"
                )
        elif any(not (name.startswith(".") or name.endswith(PARTIAL)) for name in names):
            raise SignalryError(f"{self.path} holds other files; name a new or empty folder")

    def _check_replaceable(self, settings: C) -> None:
        """Refuses new work that needs what starting it would remove."""
        for key, path in settings.inputs():
            without_system = Path(str(path).rpartition(":")[0])
            if key in ("init", "partner") and self.path.resolve() in (path, without_system):
                raise SignalryError(
                    f"{key} names this {self.format.name}'s own folder, {self.path}; give --out "
                    "another"
                )

    def check_not_own(self, out: Path) -> None:
        """Refuses an output under any name that it keeps, even one that it has yet to write."""
        root, place = self.path.resolve(), out.parent.resolve() / out.name
        name = place.relative_to(root).as_posix() if place.is_relative_to(root) else ""
        present = filter(Path.exists, self._matching(*self._all_names()))
        linked = out.exists() and any(map(out.samefile, present))
        if linked or any(fnmatchcase(name.lower(), own) for own in self._all_names()):
            raise SignalryError(f"{out} is one of a {self.format.name}'s own files; name another")
        LiveFolder(self.path).check_not_own(out)

    def locked(self, *, wait: bool = False) -> AbstractContextManager[None]:
        return locked(self.path, None if wait else f"another process is training in {self.path}")

    def _start(self, settings: C, facts: dict[str, Any]) -> None:
        for path in self._own_files():
            path.unlink()
        used = filter(sys.modules.get, ("signalry", "torch", "numpy"))
        versions = {name: version(name) for name in used}
        versions |= {"python": platform.python_version(), "platform": platform.platform()}
        own = {name: source_hash(name) for name in settings.own_code()}
        known = {"versions": versions, "code": own}
        self._write_json(self._manifest, self.format, known | facts)
        stored = config.FORMAT.stamp | settings.model_dump(exclude_none=True)
        write(self._config, tomli_w.dumps(stored))

    def manifest(self) -> dict[str, Any]:
        if not self._manifest.exists():
            raise SignalryError(
                f"there is no {self.format.name} at {self.path} (no {self._manifest.name}); "
                f"`signalry {self.command}` without --resume starts one"
            )
        return self._read_json(self._manifest, self.format)

    def threads(self) -> int:
        """The thread count that it began with. Rounding depends on it, so resuming keeps it."""
        with reading(self._manifest, f"a Signalry {self.format.name} file"):
            return int(self.manifest()["threads"])

    def config(self) -> C:
        self.manifest()
        stored = config.read_settings(self._config)
        if self.final_setting not in flatten(stored):
            raise SignalryError(
                f"{self._config} is cut short or is not a {self.format.name}'s config; restore it"
            )
        return self.config_type.of_stored(stored, self._config)

    def write_results(self, results: R) -> None:
        self._write_json(self._results, self.results_format, results.model_dump())

    def check_finished(self) -> None:
        if not self.finished:
            raise SignalryError(
                f"the {self.format.name} at {self.path} has not finished; wait for it or, if it "
                f"has stopped, continue it with `signalry {self.command} --resume`"
            )

    def results(self) -> R:
        self.check_finished()
        return self._read_results(self._results)

    def _read_results(self, path: Path) -> R:
        with reading(path, f"a {self.format.name}'s results"):
            return self.results_type.model_validate(self._read_json(path, self.results_format))

    def _all_names(self) -> list[str]:
        shared = (self._results, self._guest, self._config, self._manifest)
        return [*(path.name for path in shared), *tracking.RESERVED, *self.products, *self.reserved]

    def _matching(self, *patterns: str) -> list[Path]:
        return [path for pattern in patterns for path in sorted(self.path.glob(pattern))]

    def _named_products(self) -> list[Path]:
        """Its files whose names depend on its settings."""
        raise NotImplementedError

    def _own_files(self) -> list[Path]:
        """Ordered so that an interrupted deletion leaves a valid folder or none."""
        logs = [*self._matching(*tracking.PRODUCTS), *unmarked_logs(self.path)]
        made = [*logs, *self._named_products(), *self._matching(*self.products)]
        paths = (self._results, *made, self._guest, self._config, self._manifest)
        return [path for path in paths if path.is_file() or path.is_symlink()]

    @staticmethod
    def _write_json(path: Path, kind: Format, content: dict[str, Any]) -> None:
        write(path, json.dumps(kind.stamp | content, indent=2) + "\n")

    @staticmethod
    def _read_json(path: Path, kind: Format) -> dict[str, Any]:
        with reading(path, f"a Signalry {kind.name} file"):
            return kind.check(json.loads(path.read_bytes()), path)
