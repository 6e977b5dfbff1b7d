"""A tangram's SVG as a picture."""

from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image, ImageOps

from signalry.core import needing, reading

SIDE = 224
MARGIN = 8
LARGEST_FILE = 1_000_000  # bytes; KiloGram's have under 2,000
DEEPEST = 32  # levels of elements; KiloGram's have 2

_SVG = "{http://www.w3.org/2000/svg}"
_READ_OTHER_FILES = {"image", "feImage"}
_PAGE = 100  # the side that the file's own page is scaled to
_PREVIEW, _FINAL = 200, 400  # pixels
_SURROUNDINGS = (-2 * _PAGE, -2 * _PAGE, 5 * _PAGE)


def draw(path: Path) -> Image.Image:
    """Black on white, centred and as large as the margin allows."""
    with reading(path, "a tangram's SVG", ElementTree.ParseError):
        page = _page(path)
        # Pieces can overhang their page, so first look for them well beyond its edges.
        closer = _window_around(_render(page, _PREVIEW, *_SURROUNDINGS))
        silhouette = ImageOps.invert(_render(page, _FINAL, *closer))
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
    return Image.open(BytesIO(png)).convert("L")


def _window_around(surroundings: Image.Image) -> tuple[float, float, float]:
    """The left, top and side of a square that holds the whole drawing, with a small margin."""
    box = ImageOps.invert(surroundings).getbbox()
    if box is None:
        raise ValueError("it draws nothing; check its shapes and its viewBox")
    if min(box) == 0 or max(box) == _PREVIEW:
        raise ValueError("it draws far outside its viewBox; widen the viewBox")
    left, top, right, bottom = box
    origin, _, side = _SURROUNDINGS
    unit, spare = side / _PREVIEW, 2
    return (
        origin + (left - spare) * unit,
        origin + (top - spare) * unit,
        (max(right - left, bottom - top) + 2 * spare) * unit,
    )
