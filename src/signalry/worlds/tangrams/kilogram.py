"""KiloGram (Ji et al., 2022): tangrams and people's descriptions of them, in its own layout."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from signalry.core import SignalryError, reading, warn
from signalry.worlds.tangrams.drawing import draw

DESCRIPTIONS = "full.json"
SPLIT = "data_split.json"
SVGS = "tangrams-svg"
SPLIT_IN_REPOSITORY = f"models/preprocessing/model_inputs/{SPLIT}"  # the rest is in dataset/

_UNNAMED_PART = "UNKNOWN"  # KiloGram's placeholder, which no annotator wrote

T = TypeVar("T")


@dataclass(frozen=True)
class Description:
    """One person's name for a whole tangram, and for its parts in the order of the pieces."""

    whole: str
    parts: tuple[str, ...]


class KiloGram:
    """The tangrams that `full.json` describes. `folder` is `dataset/`, or the one above it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "dataset" if (folder / "dataset" / SVGS).is_dir() else folder
        if not (self.folder / SVGS).is_dir():
            raise SignalryError(
                f"{folder} is not KiloGram's folder, which holds {DESCRIPTIONS} and {SVGS}/; "
                "name that folder, or run: signalry fetch kilogram"
            )
        self.descriptions = read_descriptions(self.folder / DESCRIPTIONS)
        self.names = sorted(self.descriptions)
        drawn = {path.stem for path in (self.folder / SVGS).glob("*.svg")}
        if missing := [name for name in self.names if name not in drawn]:
            raise SignalryError(
                f"{self.folder / SVGS} lacks {len(missing)} of the tangrams in {DESCRIPTIONS}, "
                f"such as {missing[0]}.svg; restore them, or run: signalry fetch kilogram"
            )
        self._spellings = {name.casefold(): name for name in self.names}
        self.split_files = self.folder / SPLIT, self.folder.resolve().parent / SPLIT_IN_REPOSITORY

    def held_out(self, seed: int) -> frozenset[str]:
        """The authors' held-out tangrams or, without their split, an eighth chosen by `seed`."""
        for path in filter(Path.exists, self.split_files):
            split = _read(path, _Split, "KiloGram's split")
            return frozenset(split.heldout).intersection(self.names)
        warn(
            f"{self.folder} has no {SPLIT}, so a seeded eighth of the tangrams is held out in "
            f"place of the authors' split; for new work, copy {SPLIT_IN_REPOSITORY} there "
            "from their repository"
        )
        order = np.random.default_rng(seed).permutation(len(self.names))
        return frozenset(self.names[index] for index in order[: len(order) // 8])

    def resolve(self, id: str) -> str:
        """The name of the tangram written as `F`, `page-F` or `page-F.svg`, in any case."""
        if id in self.descriptions:
            return id
        spelling = id.strip().casefold().removesuffix(".svg")
        if name := self._spellings.get(spelling) or self._spellings.get(f"page-{spelling}"):
            return name
        raise SignalryError(
            f"unknown tangram {id!r:.60}: the ids in {self.folder / DESCRIPTIONS} "
            f"look like {self.names[0]!r}"
        )

    def image(self, name: str) -> Image.Image:
        """224 by 224 RGB pixels, black on white."""
        return draw(svg_path(self.folder, self.resolve(name)))

    def digest(self) -> str:
        """Changes when any tangram's SVG or name does."""
        return svg_digest(self.folder, self.names)


def svg_path(folder: Path, name: str) -> Path:
    return folder / SVGS / f"{name}.svg"


def svg_digest(folder: Path, names: Iterable[str]) -> str:
    combined = hashlib.sha256()
    for name in sorted(names):
        path = svg_path(folder, name)
        with reading(path, "a tangram's SVG"), path.open("rb") as file:
            combined.update(f"{hashlib.file_digest(file, 'sha256').hexdigest()} {name}\n".encode())
    return combined.hexdigest()


def read_descriptions(path: Path) -> dict[str, list[Description]]:
    tangrams = _read(path, dict[str, _Tangram], "KiloGram's descriptions")
    if not tangrams:
        raise SignalryError(f"{path} describes no tangram; run: signalry fetch kilogram")
    return {
        name: [annotation.description() for annotation in tangrams[name].annotations]
        for name in sorted(tangrams)
    }


class _Whole(BaseModel):
    text: str = Field(alias="wholeAnnotation")


class _Annotation(BaseModel):
    whole: _Whole
    part: dict[int, str] = {}

    def description(self) -> Description:
        parts = (self.part[piece].strip() for piece in sorted(self.part))
        named = (part.lower() for part in parts if part and part != _UNNAMED_PART)
        return Description(self.whole.text.strip().lower(), tuple(dict.fromkeys(named)))


class _Tangram(BaseModel):
    annotations: list[_Annotation]


class _Split(BaseModel):
    heldout: list[str]


def _read(path: Path, shape: type[T], what: str) -> T:
    with reading(path, what):
        try:
            return TypeAdapter(shape).validate_json(path.read_text(encoding="utf-8-sig"))
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(map(str, fault["loc"])) or "the whole file"
            raise ValueError(f"{field}: {fault['msg']}; restore the original") from error
