"""A folder of images, with one subfolder for each class."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from signalry.core import SignalryError, reading
from signalry.core.lots import hashed_order
from signalry.worlds.concepts.classes import Class, Classes
from signalry.worlds.inputs.images import SUFFIXES
from signalry.worlds.items.stock import MAX_ITEMS, Scheme, Stock
from signalry.worlds.world import Stage

FEWEST_CLASSES = 6  # two in each stage, so that every game has distractors
MAX_CLASSES = 25_000
_CLUTTER = (".", "__MACOSX", "__pycache__", "@eaDir")
# Pictures that Pillow cannot open. Passing over them would shrink a class in silence.
_UNREADABLE = frozenset({".heic", ".heif", ".svg", ".psd", ".cr2", ".nef", ".dng", ".jxl"})
_NO_MEANINGS = "a folder's classes have no attributes; a table of items can give them"


def open_folder(folder: Path, *, set_size: int, split_seed: int) -> tuple[Stock, Scheme]:
    """A fifth of the classes are for validation and a fifth for the test, at least two each."""
    with reading(folder, "a folder with one subfolder of images for each class"):
        inside = [path for path in folder.iterdir() if not path.name.startswith(_CLUTTER)]
        subfolders = {_name(path.name): path for path in inside if path.is_dir()}
    if not FEWEST_CLASSES <= len(subfolders) <= MAX_CLASSES:
        raise SignalryError(
            f"{folder} has {len(subfolders):,} subfolders; it needs one for each class, and from "
            f"{FEWEST_CLASSES} to {MAX_CLASSES:,} classes, since some are held out"
        )
    drawn = hashed_order(subfolders, split_seed)
    fifth = max(2, len(drawn) // 5)
    stages: dict[str, Stage] = dict.fromkeys(drawn, "train")
    stages |= dict.fromkeys(drawn[:fifth], "test")
    stages |= dict.fromkeys(drawn[fifth : 2 * fifth], "validation")
    names: list[str] = []
    paths: list[Path] = []
    classes = []
    for name in sorted(subfolders):
        found = {_name(p.relative_to(folder).as_posix()): p for p in _images(subfolders[name])}
        members = {item: len(paths) + place for place, item in enumerate(sorted(found))}
        names += members
        paths += map(found.__getitem__, members)
        if len(paths) > MAX_ITEMS:
            raise SignalryError(f"{folder} has over {MAX_ITEMS:,} images; use a part of them")
        classes.append(Class(name, stages[name], members, (("class", name),)))
    scheme = Classes(
        classes,
        source=folder,
        set_size=set_size,
        split_seed=split_seed,
        split=sorted(stages.items()),
        distances=lambda: {"edit": _NO_MEANINGS, "hausdorff": _NO_MEANINGS},
    )
    return Stock(names, paths, describe=lambda item: [names[item].partition("/")[0]]), scheme


def _images(folder: Path) -> Iterator[Path]:
    """At any depth."""

    def refuse(error: OSError) -> None:
        raise SignalryError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(_CLUTTER)]
        for path in (Path(parent, name) for name in files if not name.startswith(_CLUTTER)):
            if path.suffix.lower() in _UNREADABLE:
                raise SignalryError(f"{path}: {path.suffix} is not read; save it as PNG or JPEG")
            if path.suffix.lower() in SUFFIXES:
                yield path


def _name(text: str) -> str:
    """The same on every system, so that a split survives a copy, and fit to be stored."""
    return unicodedata.normalize("NFC", os.fsencode(text).decode(errors="backslashreplace"))
