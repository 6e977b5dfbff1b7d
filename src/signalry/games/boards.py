"""A batch of games, split into what each party may know."""

from dataclasses import dataclass

from torch import Tensor

from signalry.worlds.inputs.views import Views


@dataclass(frozen=True)
class Boards:
    """All that an agent sees: pixels or features, and which of them lie on each game's board."""

    pictures: Views
    index: Tensor  # (games, places), into `pictures`

    def repeated(self, count: int) -> "Boards":
        """The whole batch, `count` times over. Each picture is still encoded once."""
        return Boards(self.pictures, self.index.repeat(count, 1))


@dataclass(frozen=True)
class Side:
    """One agent's boards, with the truth about them."""

    boards: Boards
    targets: Tensor  # (games, places), boolean
    items: Tensor  # (games, places), for the record only


@dataclass(frozen=True)
class Deal:
    concepts: Tensor  # (games,), for the record only
    speaker: Side
    listener: Side
