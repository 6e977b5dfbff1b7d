"""Reads Mu & Goodman's ShapeWorld files, a few games at a time."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import torch
from numpy.lib import format as npy
from numpy.typing import NDArray
from torch import Tensor

from signalry.core import reading
from signalry.worlds.inputs.pictures import Pictures, cut
from signalry.worlds.shapeworld.concepts import NUMBERS
from signalry.worlds.shapeworld.renderer import CANVAS

MAX_IMAGES = 5_000_000  # the authors' largest file has 800,000
MAX_IMAGES_PER_GAME = 2_000
_IMAGES_PER_READ = 400
_USUAL_SIDE = 20  # holds the authors' largest shapes, so that reads seldom need widening
_ARRAYS = ("imgs", "labels", "langs")


@dataclass(frozen=True)
class GameFile:
    path: Path
    concepts: Tensor  # (games,): indices into FORMULAS
    labels: Tensor  # (games, images): true for targets
    pictures: Pictures  # game after game, in bytes from 0 to 255


def find(folder: Path, stem: str) -> Path | None:
    candidates = (folder / f"{stem}{suffix}" for suffix in (".npz", ".hdf5"))
    return next((path for path in candidates if path.exists()), None)


def read_concepts(path: Path) -> list[int]:
    """Each game's index into FORMULAS. No image is read."""
    with _opened(path) as (_, _, concepts):
        return concepts


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any, list[int]]]:
    opener = _open_npz if path.suffix == ".npz" else _open_hdf5
    faults = (zipfile.BadZipFile, zlib.error)
    with reading(path, "ShapeWorld games", *faults), opener(path) as (images, labels, langs):
        _check_shapes(images, labels, langs)
        yield images, labels, [_concept_number(lang, game) for game, lang in enumerate(langs[:])]


def read_games(path: Path) -> GameFile:
    with _opened(path) as (images, labels, concepts):
        targets = _targets(labels[:])
        games = max(1, _IMAGES_PER_READ // targets.shape[1])
        reads = (images[start : start + games] for start in range(0, len(targets), games))
        parts = [_trim(torch.tensor(read).flatten(0, 1)) for read in reads]
    return GameFile(path, torch.tensor(concepts), targets, Pictures.joined(parts))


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


@contextmanager
def _open_npz(path: Path) -> Iterator[list[Any]]:
    with zipfile.ZipFile(path) as archive:
        _check_names([name.removesuffix(".npy") for name in archive.namelist()])
        yield [_ArrayStream(archive.open(f"{name}.npy")) for name in _ARRAYS]


@contextmanager
def _open_hdf5(path: Path) -> Iterator[list[Any]]:
    with h5py.File(path, "r") as file:
        _check_names([name for name in file if isinstance(file[name], h5py.Dataset)])
        yield [file[name] for name in _ARRAYS]


def _check_names(names: list[str]) -> None:
    if not set(_ARRAYS) <= set(names):
        raise ValueError(f"it needs the arrays {', '.join(_ARRAYS)}, and has {names[:10]}")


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


def _targets(labels: NDArray[Any]) -> Tensor:
    if not np.isin(labels, (0, 1)).all():
        raise ValueError("labels must be 1 for targets and 0 for distractors")
    return torch.from_numpy(labels == 1)


def _trim(images: Tensor) -> Pictures:
    """The same images as patches, just large enough for the widest shape among them."""
    brightness = images.amax(1)
    used = (torch.stack([brightness.amax(2), brightness.amax(1)], 1) > 0).byte()
    first, after = used.argmax(-1), used.flip(-1).argmax(-1)
    side = max(_USUAL_SIDE, int(((CANVAS - first - after) * used.amax(-1)).max()))
    corners = first.clamp(max=CANVAS - side)
    planes = cut(images.flatten(0, 1), corners.repeat_interleave(3, 0), side)
    return Pictures(planes.view(-1, 3, side, side), corners, CANVAS)
