"""A folder of images, with one subfolder for each class, or with none."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from signalry.core import SignalryError, reading
from signalry.formats.tables import open_table
from signalry.worlds.concepts.classes import Class, ClassScheme
from signalry.worlds.concepts.scheme import Distances, Unsplit
from signalry.worlds.dataset import Dataset
from signalry.worlds.inputs.images import SUFFIXES
from signalry.worlds.item import CLASS, MAX_ITEMS, Item
from signalry.worlds.split import SplitPlan
from signalry.worlds.world import World

FEWEST_CLASSES = 6  # two in each stage, so that every game has distractors
MAX_CLASSES = 25_000
_IGNORED = (".", "__MACOSX", "__pycache__", "@eaDir")
# Pictures that Pillow cannot open. Skipping them would silently shrink a class.
_UNREADABLE = frozenset({".heic", ".heif", ".svg", ".psd", ".cr2", ".nef", ".dng", ".jxl"})
_NO_MEANINGS = "a folder's classes have no attributes; a table of items can give them"


class Folder(World):
    data: Path

    def items(self) -> Iterator[Item]:
        count = 0
        for name, subfolder in sorted(_subfolders(self.data).items()):
            found = {_name(p.relative_to(self.data).as_posix()): p for p in _images(subfolder)}
            if (count := count + len(found)) > MAX_ITEMS:
                raise SignalryError(f"{self.data} has over {MAX_ITEMS:,} images; use some of them")
            attributes = {CLASS: name}
            yield from (Item(item, attributes, found[item]) for item in sorted(found))
        if not count:  # all lie in the folder itself, so each is a class of its own
            for path in sorted(_images(self.data)):
                yield Item(_name(path.name), {CLASS: _name(path.stem)}, path)

    def open_dataset(self, plan: SplitPlan) -> Dataset:
        return FolderDataset(self.data, list(self.items()), plan)


class FolderDataset(Dataset):
    """Images in classes, which descriptions.csv in the folder may describe."""

    def __init__(self, folder: Path, items: Sequence[Item], plan: SplitPlan) -> None:
        super().__init__(str(folder), items, plan)
        self._folder = folder

    @cached_property
    def _descriptions(self) -> Mapping[str, Sequence[str]]:
        return _read_descriptions(self._folder, self.items)

    def _kind_lines(self, number: int) -> list[str]:
        return [str(self.items[number].attributes[CLASS])]

    def _make_scheme(self, given: Unsplit) -> ClassScheme:
        members: dict[str, list[int]] = {name: [] for name in sorted(_subfolders(self._folder))}
        if not FEWEST_CLASSES <= len(members) <= MAX_CLASSES:
            raise SignalryError(
                f"{self.source} has {len(members):,} subfolders; it needs one for each class, and "
                f"from {FEWEST_CLASSES} to {MAX_CLASSES:,} classes, since some are held out"
            )
        for number, item in enumerate(self.items):
            members[str(item.attributes[CLASS])].append(number)
        return ClassScheme(given, [Class(n, own, ((CLASS, n),)) for n, own in members.items()])

    def distances(self) -> Mapping[str, Distances]:
        return {"edit": _NO_MEANINGS, "hausdorff": _NO_MEANINGS}


def _subfolders(folder: Path) -> dict[str, Path]:
    with reading(folder, "a folder of images"):
        inside = [path for path in folder.iterdir() if not path.name.startswith(_IGNORED)]
        return {_name(path.name): path for path in inside if path.is_dir()}


def _read_descriptions(folder: Path, items: Sequence[Item]) -> dict[str, list[str]]:
    """Reads descriptions.csv, if there is one. An image may have any number of rows."""
    path = next((p for p in folder.iterdir() if p.name.lower() == "descriptions.csv"), None)
    # A row names an image by its path from the folder, or by a file name that is unique.
    spellings = defaultdict(set)
    for item in items if path else ():
        for spelling in (item.name, item.name.rpartition("/")[2], f"{folder.name}/{item.name}"):
            spellings[spelling.casefold()].add(item.name)
    found = defaultdict(list)
    for line, row in open_table(path, None, ["image", "description"]).rows() if path else ():
        written = _name(row["image"].replace("\\", "/")).removeprefix("./")
        names = spellings[written.casefold()]
        if len(names := names & {written} or names) != 1:
            raise SignalryError(
                f"{path}, line {line}: {len(names) or 'no'} images are named {written!r:.80}; "
                f"write the path from the folder, like {items[0].name!r}"
            )
        if row["description"]:
            found[min(names)].append(row["description"])
    return dict(found)


def _images(folder: Path) -> Iterator[Path]:
    """The image files in the folder and in all its subfolders."""

    def refuse(error: OSError) -> None:
        raise SignalryError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(_IGNORED)]
        for path in (Path(parent, name) for name in files if not name.startswith(_IGNORED)):
            if path.suffix.lower() in _UNREADABLE:
                raise SignalryError(f"{path}: {path.suffix} is not read; save it as PNG or JPEG")
            if path.suffix.lower() in SUFFIXES:
                yield path


def _name(text: str) -> str:
    """Normalises a file name, so that it can be stored and gives one split on every system."""
    return unicodedata.normalize("NFC", os.fsencode(text).decode(errors="backslashreplace"))
