"""Loads image files and makes them upright, RGB and square."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import exp, log, sqrt
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps, UnidentifiedImageError

from signalry.core import SignalryError, reading

Source = Path | Image.Image
T = TypeVar("T")
R = TypeVar("R")

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".ppm", ".pgm", ".tif", ".tiff"}
    | {".webp"}
)
# Pillow detects the format from the content, and would run external programs for some others.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
MAX_PIXELS = 150_000_000
GREY = (128, 128, 128)  # behind transparency and in margins: both black and white show on it
DRAWS = 8  # the random numbers that `distorted` takes
_JITTER = 0.4
_CARD_SIDE, _CARD_LINES = 144, 7
_AT_ONCE = 256  # images handed to the threads, so that an error stops the work early


def load(source: Source, side: int) -> Image.Image:
    """Loads it upright and as RGB. A large JPEG is decoded smaller, but at least `side` wide."""
    if isinstance(source, Image.Image):
        return _as_rgb(source)
    with reading(source, "an image", SyntaxError):
        try:
            with Image.open(source, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                if image.mode == "F" or (image.mode, image.format) == ("I", "TIFF"):
                    raise ValueError("its pixels have no fixed range; save it with 8 or 16 bits")
                image.draft("RGB", (side, side))
                return _as_rgb(ImageOps.exif_transpose(image))
        except Image.DecompressionBombError:
            raise SignalryError(
                f"{source} has over {MAX_PIXELS:,} pixels; scale it down or remove it"
            ) from None
        except UnidentifiedImageError:
            raise ValueError(f"it is damaged, or none of {', '.join(_FORMATS)}") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    ground = Image.new("RGBA", image.size, GREY)
    return Image.alpha_composite(ground, image.convert("RGBA")).convert("RGB")


def letterbox(source: Source, side: int) -> Image.Image:
    """All of the image, in its own proportions, in the middle of a square."""
    image = load(source, side)
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    square = Image.new("RGB", (side, side), GREY)
    scaled = image.resize((width, height), Image.Resampling.BICUBIC)
    square.paste(scaled, ((side - width) // 2, (side - height) // 2))
    return square


def centre_crop(source: Source, side: int) -> Image.Image:
    """The centre crop, for testing networks that were trained on random crops."""
    return ImageOps.fit(load(source, side), (side, side), bleed=1 / 16)


def augmented(source: Source, side: int, draws: Sequence[float]) -> Image.Image:
    """ImageNet's random crop and flip, with jittered brightness, contrast and colour."""
    area, aspect, across, down, flip, *jitters = draws
    image = load(source, 2 * side)
    pixels = image.width * image.height * (0.08 + 0.92 * area)
    ratio = exp((2 * aspect - 1) * log(4 / 3))
    width, height = min(sqrt(pixels * ratio), image.width), min(sqrt(pixels / ratio), image.height)
    left, top = across * (image.width - width), down * (image.height - height)
    box = (left, top, min(left + width, image.width), min(top + height, image.height))
    image = image.resize((side, side), Image.Resampling.BILINEAR, box)
    enhancers = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
    for enhancer, jitter in zip(enhancers, jitters, strict=True):
        image = enhancer(image).enhance(1 + _JITTER * (2 * jitter - 1))
    return ImageOps.mirror(image) if flip < 0.5 else image


def stacked(images: Iterable[Image.Image], device: torch.device) -> torch.Tensor:
    """The images as one (images, 3, side, side) tensor, from 0 to 1."""
    pixels = torch.from_numpy(np.stack([np.asarray(image) for image in images]))
    return pixels.to(device).permute(0, 3, 1, 2) / 255


def digest(source: Source) -> bytes:
    """A hash of the content, so that an image may move, and a changed one is noticed."""
    if isinstance(source, Image.Image):
        image = _as_rgb(source)
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()
    with reading(source, "an image"), source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def check(sources: Sequence[Source]) -> None:
    """Decodes every image, so that a bad one is reported before any long work begins."""
    for start in range(0, len(sources), _AT_ONCE):
        map_in_threads(lambda source: load(source, 1).size, sources[start : start + _AT_ONCE])


def map_in_threads(work: Callable[[T], R], inputs: Iterable[T]) -> list[R]:
    """Maps `work` over threads, which helps because Pillow releases the GIL while it decodes."""
    with warnings.catch_warnings(), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        # Pillow warns of large images and odd EXIF tags; `load` raises for the cases that matter.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        return list(pool.map(work, inputs))


def card(lines: list[str]) -> Image.Image:
    """Lines of text as a picture, for an item that has no image."""
    if len(lines) > _CARD_LINES:
        lines = [*lines[: _CARD_LINES - 1], "..."]
    text = "\n".join(line[:40] for line in lines)
    card = Image.new("RGB", (_CARD_SIDE, _CARD_SIDE), "#eef1f4")
    pen = ImageDraw.Draw(card)
    for size in range(28, 10, -1):
        font = ImageFont.load_default(size)
        if max(pen.multiline_textbbox((6, 6), text, font)[2:]) <= _CARD_SIDE - 6:
            break
    pen.multiline_text((6, _CARD_SIDE / 2), text, "black", font, anchor="lm")
    return card
