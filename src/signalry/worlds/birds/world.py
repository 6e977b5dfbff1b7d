"""CUB-200-2011 (Wah et al., 2011) in its official layout, whole or in part."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signalry.core import SignalryError, reading
from signalry.worlds.concepts.classes import Class, ClassScheme
from signalry.worlds.concepts.logic import hausdorff
from signalry.worlds.concepts.scheme import Distances, Stage, Unsplit, embed_distances
from signalry.worlds.dataset import Dataset
from signalry.worlds.downloads import fetched, unpacked_birds
from signalry.worlds.folder import FolderDataset
from signalry.worlds.item import CLASS, Item
from signalry.worlds.split import Split, SplitPlan
from signalry.worlds.world import World

FOLDER = "CUB_200_2011"
SPLITS: dict[Stage, range] = {
    "train": range(1, 101),
    "validation": range(101, 151),
    "test": range(151, 201),
}
CLASS_ATTRIBUTES = "attributes/class_attribute_labels_continuous.txt"
IMAGE_ATTRIBUTES = "attributes/image_attribute_labels.txt"
_FEWEST_KEPT = 10

Flags = NDArray[np.bool_]


class Birds(World):
    """`data` is the archive, its CUB_200_2011 folder or its parent; if None, the download."""

    def items(self) -> Sequence[Item]:
        return self.open_dataset(SplitPlan()).items

    def open_dataset(self, plan: SplitPlan) -> Dataset:
        return _BirdDataset(_root(self.data), plan)


class _BirdDataset(FolderDataset):
    """Its species have attributes, and an official split."""

    def __init__(self, root: Path, plan: SplitPlan) -> None:
        files, species = _listed(root / "images.txt"), _listed(root / "classes.txt")
        members = _images_by_class(root, files, species)
        self._has = _class_attributes(root, list(members))
        names = _attribute_names(root, self._has.shape[1])
        plain = _plain_names([species[label] for label in members])
        items: list[Item] = []
        self._classes: list[Class] = []
        for (label, own), name, row in zip(members.items(), plain, self._has, strict=True):
            has = [names[column] for column in np.flatnonzero(row)]
            numbers = range(len(items), len(items) + len(own))
            self._classes.append(Class(species[label], numbers, tuple((a, a) for a in has)))
            attributes: dict[str, str | bool] = {CLASS: name, **dict.fromkeys(has, True)}
            items += [Item(files[n], attributes, root / "images" / files[n]) for n in own]
        super().__init__(root, items, plan)
        self._species = [one.name for one in self._classes for _ in one.members]
        self._official = Split(
            frozenset(species[label] for label in members if label not in SPLITS["train"]),
            frozenset(species[label] for label in members if label in SPLITS["validation"]),
        )
        # Read now, so that an error in the file stops the run before it trains.
        images = [image for own in members.values() for image in own]
        self._rows = image_attributes(root / IMAGE_ATTRIBUTES, images, len(names))

    def _kind_lines(self, number: int) -> list[str]:
        return [self._species[number]]

    def item_distances(self, numbers: Sequence[int]) -> Mapping[str, Distances]:
        rows = self._rows
        return {"image": rows if isinstance(rows, str) else _hamming(rows[numbers], rows[numbers])}

    def _make_scheme(self, given: Unsplit) -> ClassScheme:
        scheme = ClassScheme(given, self._classes, self._official, _FEWEST_KEPT)
        scheme.identity = "CUB-200-2011"  # so that a run can be tested on another subset
        return scheme

    def distances(self) -> Mapping[str, Distances]:
        return self._distances

    @cached_property
    def _distances(self) -> Mapping[str, Distances]:
        classes, edit = self._classes, _hamming(self._has, self._has)
        if isinstance(self._rows, str):
            return {"edit": edit, "hausdorff": self._rows}
        unseen = [n for n, one in enumerate(classes) if one.name in self._official.concepts]
        sets = [self._rows[list(classes[number].members)] for number in unseen]
        everything = np.concatenate(sets).astype(np.float32)
        nearest = np.array([_hamming(own, everything).min(0) for own in sets])
        ends = np.cumsum(list(map(len, sets)))
        between_sets = hausdorff(nearest, np.split(np.arange(ends[-1]), ends[:-1]))
        return {"edit": edit, "hausdorff": embed_distances(unseen, between_sets, len(classes))}


def _images_by_class(
    root: Path, files: Mapping[int, str], species: Mapping[int, str]
) -> dict[int, list[int]]:
    """The ids of the classes that are present, in order, each with those of its images."""
    labels = _listed(root / "image_class_labels.txt")
    members: dict[int, list[int]] = defaultdict(list)
    for image in sorted(files):
        label = labels.get(image, "")
        if not (label.isdecimal() and int(label) in species and 1 <= int(label) <= 200):
            raise SignalryError(
                f"{root / 'image_class_labels.txt'} gives image {image} no class of classes.txt"
            )
        # A subset may keep the whole list and drop whole classes' folders.
        if (root / "images" / files[image]).parent.is_dir():
            members[int(label)].append(image)
    for stage, numbers in SPLITS.items():
        if (count := sum(number in numbers for number in members)) < 2:
            raise SignalryError(
                f"{root / 'images'} has {count} of the {stage} classes, {numbers[0]} to "
                f"{numbers[-1]}; a subset needs at least two"
            )
    return dict(sorted(members.items()))


def _plain_names(species: list[str]) -> list[str]:
    """Such as "Sooty Albatross" for "003.Sooty_Albatross", if the names then still differ."""
    plain = [name.partition(".")[2].replace("_", " ") for name in species]
    return plain if len(set(filter(None, plain))) == len(species) else species


def _root(data: Path | None) -> Path:
    folder = fetched("birds") if data is None else unpacked_birds(data) if data.is_file() else data
    # Archive tools often unpack into a folder of the archive's name.
    for root in (folder, folder / FOLDER, folder / FOLDER / FOLDER):
        if (root / "images.txt").is_file():
            return root
    raise SignalryError(
        f"data: {data or folder} holds no images.txt; name {FOLDER}.tgz or its {FOLDER} folder"
    )


def _listed(path: Path) -> dict[int, str]:
    """Reads a file whose lines are an id and a text."""
    found = {}
    with reading(path, f"one of {FOLDER}'s lists"), path.open(encoding="utf-8-sig") as file:
        for line, text in enumerate(file, 1):
            if not (fields := text.strip().split(maxsplit=1)):
                continue
            if len(fields) < 2 or not fields[0].isdecimal() or int(fields[0]) in found:
                raise SignalryError(
                    f"{path}, line {line}: {text.strip()!r:.60} should be a new id and its value"
                )
            found[int(fields[0])] = fields[1]
    return found


def _class_attributes(root: Path, labels: Sequence[int]) -> Flags:
    """The attributes that over half of a class's images were judged to have."""
    path = root / CLASS_ATTRIBUTES
    with reading(path, "the percentages of each class's attributes"):
        rows = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        if len(rows) < max(labels):
            raise ValueError(f"it has {len(rows)} rows; keep all 200, since row n is class n")
        return np.asarray(np.array(rows, float)[np.array(labels) - 1] > 50)


def _attribute_names(root: Path, count: int) -> list[str]:
    """The official archive has this file beside the folder, and mirrors move it inside."""
    places = (root / "attributes.txt", root / "attributes/attributes.txt")
    path = next(filter(Path.is_file, (*places, root.parent / "attributes.txt")), None)
    names = _listed(path) if path else {}
    return [names.get(number, f"attribute {number}") for number in range(1, count + 1)]


def image_attributes(path: Path, ids: Sequence[int], count: int) -> Flags | str:
    """An (images, attributes) matrix of flags, or the reason that there are none."""
    if not path.is_file():
        return f"it needs each image's attributes, and the data has no {IMAGE_ATTRIBUTES}"
    with reading(path, "rows of image, attribute and presence"):
        # Only the first fields, because some of the official rows have one too many.
        table = np.loadtxt(path, np.int32, usecols=(0, 1, 2), ndmin=2, encoding="utf-8-sig")
        table = table[np.isin(table[:, 0], ids)]
        image, attribute, present = table.T
        if ((attribute < 1) | (attribute > count) | (present < 0) | (present > 1)).any():
            raise ValueError(f"attributes should be from 1 to {count}, and presence 0 or 1")
    order = np.argsort(ids)
    rows = np.full((len(ids), count), -1, np.int8)
    rows[order[np.searchsorted(ids, image, sorter=order)], attribute - 1] = present
    if lacking := int((rows < 0).any(1).sum()):
        return f"{IMAGE_ATTRIBUTES} lacks attributes of {lacking:,} of the {len(ids):,} images"
    return np.asarray(rows > 0)


def _hamming(first: NDArray[np.generic], second: NDArray[np.generic]) -> NDArray[np.float64]:
    ours, theirs = (rows.astype(np.float32, copy=False) for rows in (first, second))
    return np.asarray(ours.sum(1)[:, None] + (1 - 2 * ours) @ theirs.T, np.float64)
