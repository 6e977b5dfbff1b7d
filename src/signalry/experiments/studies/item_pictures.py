"""Pictures of a study's items, without its models or partners."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from PIL.Image import Image

from signalry.worlds.shapeworld.catalogue import ConceptGallery, Gallery
from signalry.worlds.tangrams.download import cached_kilogram
from signalry.worlds.tangrams.kilogram import KiloGram


def item_pictures(config: Mapping[str, Any]) -> Callable[[str], Image]:
    """From an item's name to its picture, for a study with these settings."""
    if config["world"] == "shapeworld":
        gallery = Gallery if config["game"] == "ref" else ConceptGallery
        return gallery(config["split_seed"]).image
    return KiloGram(Path(config["data"]) if config["data"] else cached_kilogram()).image
