"""A few test games with their pictures, for people to look at."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from signalry.analysis.play import Arena
from signalry.games.boards import Side
from signalry.records.trial import Trial
from signalry.worlds.inputs.pictures import Pictures
from signalry.worlds.world import Illustrated

Images = NDArray[np.uint8]  # (places, side, side, 3); ShapeWorld's have no black margins


@dataclass(frozen=True)
class Example:
    trial: Trial
    speaker_images: Images
    listener_images: Images


def examples(arena: Arena, count: int, *, first: int = 0) -> list[Example]:
    """Test games from number `first` on, whatever their outcome."""
    games = range(first, arena.available(first + count))
    # Streams are named, so playing the same range twice deals the same boards.
    trials = arena.trials(games)
    return [
        Example(
            trial, *(_images(arena, s, row) for s in (played.deal.speaker, played.deal.listener))
        )
        for played in arena.play(games)
        for row, trial in enumerate(islice(trials, len(played.deal.concepts)))
    ]


def _images(arena: Arena, side: Side, row: int) -> Images:
    if isinstance(arena.world, Illustrated):
        return np.array([arena.world.picture(item) for item in side.items[row].tolist()])
    assert isinstance(side.boards.pictures, Pictures)
    patches = side.boards.pictures.patches[side.boards.index[row]]
    return (patches.float() * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
