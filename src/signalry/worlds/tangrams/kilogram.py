"""Reads KiloGram (Ji et al., 2022): tangrams as pictures, and people's descriptions of them."""

import hashlib
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, TypeVar
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageOps
from pydantic import AliasPath, BaseModel, Field, TypeAdapter, ValidationError

from signalry.core import SignalryError, needing, reading, warn

DESCRIPTIONS = "full.json"
SPLIT = "data_split.json"
SVGS = "tangrams-svg"
SPLIT_IN_REPOSITORY = f"models/preprocessing/model_inputs/{SPLIT}"  # the rest is in dataset/

_UNNAMED_PART = "UNKNOWN"  # KiloGram's placeholder, which no annotator wrote

T = TypeVar("T")

SIDE = 224
MARGIN = 8
LARGEST_FILE = 1_000_000  # bytes; KiloGram's have under 2,000
DEEPEST = 32  # levels of elements; KiloGram's have 2

_SVG = "{http://www.w3.org/2000/svg}"
_READ_OTHER_FILES = {"image", "feImage"}
_PAGE = 100  # the side that the file's own page is scaled to
_PREVIEW, _FINAL = 200, 400  # pixels


class Description(NamedTuple):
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
        return _draw(svg_path(self.folder, self.resolve(name)))

    def digest(self) -> str:
        """Changes when any tangram's SVG or name does."""
        combined = hashlib.sha256()
        for name in self.names:
            with reading(path := svg_path(self.folder, name), "a tangram's SVG"):
                own = hashlib.sha256(path.read_bytes()).hexdigest()
            combined.update(f"{own} {name}\n".encode())
        return combined.hexdigest()


def svg_path(folder: Path, name: str) -> Path:
    return folder / SVGS / f"{name}.svg"


def read_descriptions(path: Path) -> dict[str, list[Description]]:
    tangrams = _read(path, dict[str, _Tangram], "KiloGram's descriptions")
    if not tangrams:
        raise SignalryError(f"{path} describes no tangram; run: signalry fetch kilogram")
    return {
        name: [annotation.description() for annotation in tangrams[name].annotations]
        for name in sorted(tangrams)
    }


class _Annotation(BaseModel):
    whole: str = Field(validation_alias=AliasPath("whole", "wholeAnnotation"))
    part: dict[int, str] = {}

    def description(self) -> Description:
        parts = (self.part[piece].strip() for piece in sorted(self.part))
        named = (part.lower() for part in parts if part and part != _UNNAMED_PART)
        return Description(self.whole.strip().lower(), tuple(dict.fromkeys(named)))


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


def _draw(path: Path) -> Image.Image:
    """Black on white, centred and as large as the margin allows."""
    with reading(path, "a tangram's SVG", ElementTree.ParseError):
        page = _page(path)
        silhouette = _render(page, _FINAL, *_window_around(page))
    inner = SIDE - 2 * MARGIN
    silhouette = silhouette.crop(silhouette.getbbox())
    scale = inner / max(silhouette.size)
    width, height = (max(1, round(length * scale)) for length in silhouette.size)
    silhouette = silhouette.resize((width, height), Image.Resampling.HAMMING)
    picture = Image.new("RGB", (SIDE, SIDE), "white")
    picture.paste("black", ((SIDE - width) // 2, (SIDE - height) // 2), mask=silhouette)
    return picture


def _page(path: Path) -> str:
    """The file's drawing as an element that clips nothing and refers to no other file."""
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"it is larger than {LARGEST_FILE:,} bytes")
    root = ElementTree.parse(path).getroot()
    if root.tag != f"{_SVG}svg":
        raise ValueError(f'it should start with <svg xmlns="{_SVG[1:-1]}">')
    level = [root]
    for _ in range(DEEPEST):
        level = [child for element in level for child in element]
        if any(element.tag.rpartition("}")[2] in _READ_OTHER_FILES for element in level):
            raise ValueError("it includes another picture; draw the pieces as shapes")
    if level:
        raise ValueError(f"its elements are nested more than {DEEPEST} deep")
    if "viewBox" not in root.attrib:
        raise ValueError("its <svg> needs a viewBox")
    root.attrib.update(x="0", y="0", width=str(_PAGE), height=str(_PAGE), overflow="visible")
    root.attrib.pop("preserveAspectRatio", None)
    return ElementTree.tostring(root, encoding="unicode")


def _render(page: str, pixels: int, left: float, top: float, side: float) -> Image.Image:
    with needing("pretrained", "Drawing tangrams"):
        import resvg_py

    png = resvg_py.svg_to_bytes(
        svg_string=f'<svg xmlns="{_SVG[1:-1]}" viewBox="{left} {top} {side} {side}">{page}</svg>',
        width=pixels,
        height=pixels,
        dpi=96,
        background="white",
        style_sheet="* { fill: black !important }",
        skip_system_fonts=True,
    )
    return ImageOps.invert(Image.open(BytesIO(png)).convert("L"))


def _window_around(page: str) -> tuple[float, float, float]:
    """The left, top and side of a square that holds the whole drawing, with a small margin."""
    origin, side = -2 * _PAGE, 5 * _PAGE  # pieces can overhang their page
    box = _render(page, _PREVIEW, origin, origin, side).getbbox()
    if box is None:
        raise ValueError("it draws nothing; check its shapes and its viewBox")
    if min(box) == 0 or max(box) == _PREVIEW:
        raise ValueError("it draws far outside its viewBox; widen the viewBox")
    left, top, right, bottom = box
    unit, spare = side / _PREVIEW, 2
    return (
        origin + (left - spare) * unit,
        origin + (top - spare) * unit,
        (max(right - left, bottom - top) + 2 * spare) * unit,
    )
