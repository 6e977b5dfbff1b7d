"""What a server needs from a study or a run: boards, their pictures, and opponents."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from PIL.Image import Image

from signalry.records.live import Layout, Message
from signalry.records.trial import Role


@dataclass(frozen=True)
class Rules:
    game: str
    many_picks: bool = False
    symbols: tuple[int, int] | None = None  # how many there are, and most in a message
    # Whether the person is a learner: they choose a role, and keep a notebook.
    tutoring: bool = False
    stint_lengths: tuple[int, ...] = (1,)

    @property
    def shows_answers(self) -> bool:
        """To people, after each trial. A model that learns still gets only the outcome."""
        return self.tutoring or self.many_picks


class Opponent(NamedTuple):
    system: str
    version: str


class Said(NamedTuple):
    message: Message
    log_probability: float | None


class Picked(NamedTuple):
    picks: list[int]
    log_probability: float | None


class Host(Protocol):
    """`load`, `speak` and `listen` are called from one thread, and the others from any."""

    @property
    def rules(self) -> Rules: ...

    def deal(self, rng: np.random.Generator, board: Layout | None = None) -> Layout:
        """A new trial; on the same `board`, if one is given and the game allows it."""

    def pictures(self, layout: Layout, role: Role) -> list[str]:
        """That role's board as data URLs, which say nothing but their pixels."""

    def load(self, opponent: Opponent) -> None: ...

    def speak(self, opponent: Opponent, layouts: Sequence[Layout]) -> list[Said]: ...

    def listen(
        self, opponent: Opponent, layouts: Sequence[Layout], messages: Sequence[Message]
    ) -> list[Picked]: ...


def close_up(image: Image) -> Image:
    """Without most of its black margin, so that a small object can be seen on a phone.

    The window has a least size, so that larger objects still look larger.
    """
    left, top, right, bottom = image.getbbox() or (0, 0, *image.size)
    side = max(right - left + 2, bottom - top + 2, 3 * image.width // 8)
    if side >= min(image.size):
        return image
    left, top = (left + right - side) // 2, (top + bottom - side) // 2
    return image.crop((left, top, left + side, top + side))


def data_url(image: Image) -> str:
    content = io.BytesIO()
    image.save(content, "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
