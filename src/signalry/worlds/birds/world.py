"""CUB-200-2011 (Wah et al., 2011) in its official layout, whole or in part."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signalry.core import SignalryError, reading
from signalry.worlds.birds.download import FOLDER, cached_birds, unpacked
from signalry.worlds.concepts.classes import Class, ClassScheme, stored_stages
from signalry.worlds.concepts.distances import hausdorff
from signalry.worlds.concepts.scheme import Distances, Stage, embed_distances
from signalry.worlds.dataset import Dataset
from signalry.worlds.folder import read_descriptions_file
from signalry.worlds.item import CLASS, Item
from signalry.worlds.split import SplitPlan, Twins
from signalry.worlds.world import World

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
        return _open(_root(self.data), plan)


def _open(root: Path, plan: SplitPlan) -> Dataset:
    files, species = _listed(root / "images.txt"), _listed(root / "classes.txt")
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
    present = sorted(members)
    for stage, numbers in SPLITS.items():
        if (count := sum(number in numbers for number in present)) < 2:
            raise SignalryError(
                f"{root / 'images'} has {count} of the {stage} classes, {numbers[0]} to "
                f"{numbers[-1]}; a subset needs at least two"
            )
    kept = [image for label in present for image in members[label]]
    places = {image: place for place, image in enumerate(kept)}
    has = _class_attributes(root, present)
    names = _attribute_names(root, has.shape[1])
    classes = [
        Class(
            species[label],
            next(stage for stage, numbers in SPLITS.items() if label in numbers),
            [places[image] for image in members[label]],
            tuple((names[column], names[column]) for column in np.flatnonzero(row)),
        )
        for label, row in zip(present, has, strict=True)
    ]
    # Read now, so that an error in the file stops the run before it trains.
    rows = image_attributes(root / IMAGE_ATTRIBUTES, kept, has.shape[1])
    item_names = [files[image] for image in kept]

    def scheme(plan: SplitPlan, twins: Twins) -> ClassScheme:
        stored = stored_stages((one.name for one in classes), plan) or {}
        staged = [replace(one, stage=stored.get(one.name, one.stage)) for one in classes]
        return ClassScheme(
            staged,
            item_names,
            plan,
            twins,
            source=str(root),
            identity="CUB-200-2011",
            distances=cache(partial(_distances, classes, has, rows)),
            fewest_kept=_FEWEST_KEPT,
        )

    items: list[Item] = []
    for one, name in zip(classes, _plain_names([one.name for one in classes]), strict=True):
        attributes: dict[str, str | bool] = {CLASS: name}
        attributes |= {attribute: True for _, attribute in one.features}
        own = (item_names[number] for number in one.members)
        items += [Item(file, attributes, root / "images" / file) for file in own]
    return Dataset(
        str(root),
        items,
        plan,
        scheme,
        lambda item: [species[int(labels[kept[item]])]],
        descriptions=partial(read_descriptions_file, root, items),
        item_distances=lambda some: {
            "image": rows if isinstance(rows, str) else _between(rows[some])
        },
    )


def _plain_names(species: list[str]) -> list[str]:
    """Such as "Sooty Albatross" for "003.Sooty_Albatross", if the names then still differ."""
    plain = [name.partition(".")[2].replace("_", " ") for name in species]
    return plain if len(set(filter(None, plain))) == len(species) else species


def _root(data: Path | None) -> Path:
    folder = cached_birds() if data is None else unpacked(data) if data.is_file() else data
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


def _distances(classes: Sequence[Class], has: Flags, rows: Flags | str) -> Mapping[str, Distances]:
    if isinstance(rows, str):
        return {"edit": _between(has), "hausdorff": rows}
    unseen = [number for number, one in enumerate(classes) if one.stage != "train"]
    sets = [rows[list(classes[number].members)] for number in unseen]
    everything = np.concatenate(sets).astype(np.float32)
    nearest = np.array([_hamming(own, everything).min(0) for own in sets])
    ends = np.cumsum(list(map(len, sets)))
    between_sets = hausdorff(nearest, np.split(np.arange(ends[-1]), ends[:-1]))
    return {"edit": _between(has), "hausdorff": embed_distances(unseen, between_sets, len(classes))}


def _between(rows: Flags) -> Distances:
    return _hamming(rows, rows.astype(np.float32)).astype(np.float64)


def _hamming(first: Flags, second: NDArray[np.float32]) -> NDArray[np.float32]:
    ours = first.astype(np.float32)
    return np.asarray(ours.sum(1)[:, None] + (1 - 2 * ours) @ second.T)
