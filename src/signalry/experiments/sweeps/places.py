"""Finds the folder of a sweep's run: one with the same settings, code and data, or a new one."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from signalry.core import SignalryError, flatten, reading
from signalry.core.source import source_hash
from signalry.experiments.config import ExperimentConfig
from signalry.experiments.folders import RunFolder, StudyFolder, stored_player
from signalry.experiments.migration.settings import as_recipes_give_them, has_another_split

_NOT_DECIDING = ("device", "threads", "send_words_to")
_NOT_DATA = (".toml", ".html")  # a sweep's file and its report may well lie beside the data


class Places:
    """Each folder and each input is read once."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._begun = cache(_begun)
        self._code = cache(partial(source_hash, state=True))
        self._content = cache(self._hash_of)
        self._images = cache(self._table_images)

    def folder(self, parent: Path, stem: str, config: ExperimentConfig) -> Path:
        """Its name ends in a hash of its inputs. Its settings are known by its config.toml."""
        settings, inputs = _deciding(config.model_dump()), self.inputs(config)
        suffix = f"+{inputs}" if inputs else ""
        new = parent / f"{stem}{digest(settings)}{suffix}"
        return self._begun(parent).get((settings, inputs), new)

    def inputs(self, config: ExperimentConfig) -> str:
        """A hash of the user's code and files that it reads, or "" if there are none."""
        code = config.own_code()
        parts = [self._code(name) for name in code]
        parts += [self._content(path) for key, path in config.inputs() if key not in code]
        if config.world == "table":
            parts.append(self._images(config.world_with_options, config.data))
        return digest(json.dumps(parts)) if parts else ""

    def _hash_of(self, path: Path) -> str:
        if folder := stored_player(str(path))[0]:
            path = folder.path
        files = self._files(path) if path.is_dir() else filter(Path.exists, [path])
        hashes = [(file.relative_to(path).as_posix(), _file_hash(file)) for file in files]
        return digest(json.dumps(sorted(hashes)))

    def _files(self, folder: Path) -> Iterator[Path]:
        """A run or study counts as its results, since other commands add files to it."""
        if RunFolder(folder).exists or StudyFolder(folder).exists:
            yield from folder.glob("results.json")
            return
        with reading(folder, "a folder of data"), os.scandir(folder) as entries:
            inside = [Path(entry) for entry in entries if not entry.name.startswith(".")]
        for path in inside:
            if not path.is_dir():
                yield from [path] if path.is_file() and path.suffix not in _NOT_DATA else []
            elif path != self._out:
                yield from self._files(path)

    def _table_images(self, world: str, data: str) -> str:
        from signalry.worlds.world import create_world

        images = (item.image for item in create_world(world, data).items())
        return digest(json.dumps([_file_hash(one) for one in images if isinstance(one, Path)]))


def _begun(parent: Path) -> dict[tuple[str, str], Path]:
    """The folders that are there, by their settings and their inputs' hash."""
    found: dict[tuple[str, str], Path] = {}
    for path in sorted(parent.glob("*/")):
        with suppress(SignalryError):  # a damaged one is still found by its name
            if folder := stored_player(str(path))[0]:
                config = folder.config()
                if parent.name == "students":  # its init is the run that it lies in
                    config = config.model_copy(update={"init": None})
                stored, inputs = config.model_dump(), path.name.partition("+")[2]
                if has_another_split(stored, folder.manifest()):
                    continue
                found.setdefault((_deciding(as_recipes_give_them(stored)), inputs), path)
                found[_deciding(stored), inputs] = path
    return found


def _deciding(settings: dict[str, Any]) -> str:
    kept = {key: value for key, value in settings.items() if key not in _NOT_DECIDING}
    return json.dumps(flatten(kept), sort_keys=True)


def _file_hash(path: Path) -> str:
    with reading(path, "a file of data"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def slug(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40]
