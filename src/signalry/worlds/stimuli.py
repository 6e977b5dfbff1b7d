"""A world's items as people meet them: names and pictures. This needs no torch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import filter as matching
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Protocol

from PIL.Image import Image

from signalry.core import SignalryError
from signalry.worlds.inputs import images
from signalry.worlds.item import MAX_ITEMS, Item

_SIDE = 256  # pixels


class Stimuli(Protocol):
    """A `Dataset` is one too."""

    @property
    def source(self) -> str: ...

    @property
    def names(self) -> list[str]: ...

    def resolve(self, name: str, /) -> str: ...

    def picture(self, name: str, /) -> Image: ...


class ItemStimuli:
    """Items are shown as their images or, if they have none, as their attributes."""

    def __init__(self, source: Path, items: Iterable[Item]) -> None:
        self.source = str(source)
        self._items: dict[str, Item] = {}
        for item in islice(items, MAX_ITEMS + 1):
            if self._items.setdefault(item.name, item) is not item:
                raise SignalryError(f"{source}: two items are named {item.name!r:.60}; rename one")
        if not 2 <= len(self._items) <= MAX_ITEMS:
            raise SignalryError(f"{source} should have from 2 to {MAX_ITEMS:,} pictures")
        self.names = sorted(self._items)

    def resolve(self, name: str) -> str:
        if name not in self._items:
            raise SignalryError(f"{self.source} has no item {name!r:.60}")
        return name

    def picture(self, name: str) -> Image:
        item = self._items[self.resolve(name)]
        if item.image is None:
            lines = [f"{key}: {value}" for key, value in sorted(item.attributes.items())]
            return images.card(lines or [name])
        image = item.image if isinstance(item.image, Image) else Path(item.image)
        return images.letterbox(image, _SIDE)


def _spelling(name: str) -> str:
    return " ".join(name.casefold().replace("\\", "/").split())


def choose(stimuli: Stimuli, wanted: Sequence[str], setting: str) -> list[str]:
    """The items with these names or patterns. Letter case and a file's suffix do not matter."""
    spellings = defaultdict(list)
    for name in stimuli.names:
        key = _spelling(name)
        for spelling in {key, key.removesuffix(PurePosixPath(key).suffix)}:
            spellings[spelling].append(name)

    def find(written: str) -> list[str]:
        with suppress(SignalryError):
            return [stimuli.resolve(written)]
        key = _spelling(written)
        if keys := [key] if key in spellings else matching(spellings, key):
            return [name for one in keys for name in spellings[one]]
        raise SignalryError(
            f"{setting}: {stimuli.source} has no item {written!r:.60}; its names are like "
            f"{stimuli.names[0]!r}, and * stands for any text"
        )

    return sorted(set(chain.from_iterable(map(find, wanted))))
