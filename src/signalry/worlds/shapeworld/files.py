"""ShapeWorld games from Mu & Goodman's files, which are read a few games at a time."""

import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
import torch
from numpy.lib import format as npy
from numpy.typing import NDArray
from torch import Tensor

from signalry.core import SignalryError, reading
from signalry.core.random import integers, stream, uniform
from signalry.worlds.batches import Size
from signalry.worlds.concepts.logic import Mask
from signalry.worlds.concepts.scheme import Indices, Stage
from signalry.worlds.inputs.pictures import Pictures, cut
from signalry.worlds.shapeworld.concepts import FORMULAS, NUMBERS
from signalry.worlds.shapeworld.renderer import CANVAS

_STEMS = {"train": ["train"], "validation": ["val", "val_same"], "test": ["test", "test_same"]}

MAX_IMAGES = 5_000_000  # the authors' largest file has 800,000
MAX_IMAGES_PER_GAME = 2_000
_IMAGES_PER_READ = 400
_USUAL_SIDE = 20  # holds the authors' largest shapes, so that reads seldom need widening
_ARRAYS = ("imgs", "labels", "langs")


class StoredGames:
    """Training draws games at random; validation and test play each game once."""

    def __init__(self, folder: Path, stage: Stage, allowed: Mask, device: torch.device) -> None:
        if not folder.is_dir():
            raise SignalryError(f"data: {folder} is not a folder; name the one with the files")
        if not (paths := [path for stem in _STEMS[stage] if (path := _find(folder, stem))]):
            raise SignalryError(f"{folder} has no {_STEMS[stage][0]}.npz or .hdf5 file")
        self._source = " and ".join(map(str, paths))
        files = list(map(read_games, paths))
        if len({file.labels.shape[1] for file in files}) > 1:
            raise SignalryError(f"{self._source} must have equally many images in a game")
        concepts = torch.cat([file.concepts for file in files])
        labels = torch.cat([file.labels for file in files])
        rows = torch.from_numpy(allowed)[concepts].nonzero()[:, 0]
        if not len(rows):
            raise SignalryError(
                f"{self._source}: no game is usable. Training leaves out held-out concepts, "
                "and the ref game needs concepts like 'red and circle'"
            )
        # Shuffled, so that any subset of the games is a fair sample of both files.
        rows = rows[torch.randperm(len(rows), generator=stream(rows.device, "stored"))]
        self.limit = None if stage == "train" else len(rows)
        self._fewest = Size(int(labels[rows].sum(1).min()), int((~labels[rows]).sum(1).min()))
        self._stems = [path.stem for path in paths]
        self._first_rows = [0, *accumulate(len(file.concepts) for file in files)]
        pictures = Pictures.joined([file.pictures for file in files])
        self._rows, self._concepts, self._labels, self._patches, self._corners = (
            tensor.to(device)
            for tensor in (rows, concepts, labels, pictures.patches, pictures.corners)
        )

    def draw(self, games: range, targets: int, distractors: int, rng: torch.Generator) -> Indices:
        if targets > self._fewest.targets or distractors > self._fewest.distractors:
            raise SignalryError(
                f"this game needs {targets} targets and {distractors} distractors, but "
                f"{self._source} has games with {self._fewest.targets} and "
                f"{self._fewest.distractors}; lower set_size"
            )
        if self.limit is None:
            rows = self._rows[integers(rng, 0, len(self._rows), len(games))]
        else:
            rows = self._rows[games.start : games.stop]
        labels = self._labels[rows]
        # Shuffled, with targets at the front and distractors at the back.
        order = (uniform(rng, *labels.shape) - 2 * labels).argsort(1)
        items = rows[:, None] * labels.shape[1] + order
        return self._concepts[rows], items[:, :targets], items[:, items.shape[1] - distractors :]

    def item_name(self, item: int) -> str:
        row, image = divmod(item, self._labels.shape[1])
        file = bisect_right(self._first_rows, row) - 1
        return f"{self._stems[file]}/{row - self._first_rows[file]}/{image}"

    def views(self, items: Tensor, rng: torch.Generator | None) -> Pictures:
        return Pictures(self._patches[items] / 255, self._corners[items], CANVAS)


class GameFile(NamedTuple):
    concepts: Tensor  # (games,): indices into FORMULAS
    labels: Tensor  # (games, images): true for targets
    pictures: Pictures  # game after game, in bytes from 0 to 255


def _find(folder: Path, stem: str) -> Path | None:
    candidates = (folder / f"{stem}{suffix}" for suffix in (".npz", ".hdf5"))
    return next((path for path in candidates if path.exists()), None)


def missing_concepts(data: Path | None) -> frozenset[str]:
    """The concepts that the training file in this folder has no game about. No image is read."""
    if not (data and (file := _find(data, "train"))):
        return frozenset()
    with _opened(file) as (_, _, concepts):
        return frozenset(FORMULAS[n].name for n in set(range(len(FORMULAS))).difference(concepts))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any, list[int]]]:
    """The arrays of images and of labels, and each game's index into FORMULAS."""
    zipped = path.suffix == ".npz"
    opener = zipfile.ZipFile if zipped else h5py.File
    file: Any
    with reading(path, "ShapeWorld games", zipfile.BadZipFile, zlib.error), opener(path) as file:
        if zipped:
            names = [name.removesuffix(".npy") for name in file.namelist()]
        else:
            names = [name for name in file if isinstance(file[name], h5py.Dataset)]
        if not set(_ARRAYS) <= set(names):
            raise ValueError(f"it needs the arrays {', '.join(_ARRAYS)}, and has {names[:10]}")
        images, labels, langs = (
            _ArrayStream(file.open(f"{name}.npy")) if zipped else file[name] for name in _ARRAYS
        )
        _check_shapes(images, labels, langs)
        yield images, labels, [_concept_number(lang, game) for game, lang in enumerate(langs[:])]


def read_games(path: Path) -> GameFile:
    with _opened(path) as (images, labels, concepts):
        if not np.isin(marks := labels[:], (0, 1)).all():
            raise ValueError("labels must be 1 for targets and 0 for distractors")
        targets = torch.from_numpy(marks == 1)
        games = max(1, _IMAGES_PER_READ // targets.shape[1])
        reads = (images[start : start + games] for start in range(0, len(targets), games))
        parts = [_trim(torch.tensor(read).flatten(0, 1)) for read in reads]
    return GameFile(torch.tensor(concepts), targets, Pictures.joined(parts))


class _ArrayStream:
    """An array inside an .npz, read in order: unpacked whole, it can fill 10 GB."""

    def __init__(self, file: IO[bytes]) -> None:
        old = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        self.shape, by_column, self.dtype = header(file)
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects, which are unsafe; save plain arrays")
        if by_column:
            raise ValueError("an array is in Fortran order; save it after np.ascontiguousarray")
        self._file = file

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        shape = (len(range(self.shape[0])[rows]), *self.shape[1:])
        content = self._file.read(prod(shape) * self.dtype.itemsize)
        return np.frombuffer(content, self.dtype).reshape(shape)


def _check_shapes(images: Any, labels: Any, langs: Any) -> None:
    if images.shape[2:] != (3, CANVAS, CANVAS) or images.dtype != np.uint8:
        raise ValueError(
            f"imgs is {images.dtype} {images.shape}, not uint8 (games, images, 3, 64, 64)"
        )
    games, per_game = images.shape[:2]
    if labels.shape != (games, per_game) or langs.shape != (games,):
        raise ValueError(
            f"labels {labels.shape} and langs {langs.shape} do not match imgs {images.shape}"
        )
    if not games * per_game:
        raise ValueError("it holds no games")
    if games * per_game > MAX_IMAGES or per_game > MAX_IMAGES_PER_GAME:
        raise ValueError(
            f"{games:,} games of {per_game:,} images are over the limit of {MAX_IMAGES:,} "
            f"images in a file and {MAX_IMAGES_PER_GAME:,} in a game"
        )


def _concept_number(lang: Any, game: int) -> int:
    text = lang.decode() if isinstance(lang, bytes) else str(lang)
    number = NUMBERS.get(" ".join(text.lower().split()))
    if number is None:
        raise ValueError(f"langs[{game}] is {text!r:.60}, not a concept like 'red and not circle'")
    return number


def _trim(images: Tensor) -> Pictures:
    """The same images as patches, just large enough for the widest shape among them."""
    brightness = images.amax(1)
    used = (torch.stack([brightness.amax(2), brightness.amax(1)], 1) > 0).byte()
    first, after = used.argmax(-1), used.flip(-1).argmax(-1)
    side = max(_USUAL_SIDE, int(((CANVAS - first - after) * used.amax(-1)).max()))
    corners = first.clamp(max=CANVAS - side)
    planes = cut(images.flatten(0, 1), corners.repeat_interleave(3, 0), side)
    return Pictures(planes.view(-1, 3, side, side), corners, CANVAS)
