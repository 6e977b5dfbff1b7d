"""Deals games on boards of named items: one target, or the examples of a concept."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from signalry.worlds.catalogue import Catalogue, ConceptCatalogue


@dataclass(frozen=True)
class Setup:
    """The fields of a `Trial` that are known before it is played."""

    game: str
    speaker_board: list[str]
    speaker_targets: list[int]
    listener_board: list[str]
    listener_targets: list[int]
    concept: str | None = None
    seen: bool | None = None


def deal_targets(
    catalogue: Catalogue, count: int, rng: np.random.Generator, *, held_out: bool = False
) -> list[Setup]:
    """Each on a new board, which the two players see in independent orders."""
    setups = []
    for _ in range(count):
        board = catalogue.board(rng, held_out=held_out)
        speaker, listener = _shuffled(board, rng), _shuffled(board, rng)
        setups.append(_setup("ref", speaker, listener, [board[rng.integers(len(board))]]))
    return setups


def deal_concepts(
    catalogue: ConceptCatalogue,
    game: str,
    set_size: int,
    count: int,
    rng: np.random.Generator,
    *,
    held_out: bool = False,
) -> list[Setup]:
    """Each about a new concept. In the concept game, the players have no picture in common."""
    drawn, setups = set_size * (2 if game == "concept" else 1), []
    for _ in range(count):
        concept, targets, others = catalogue.examples(rng, drawn, held_out=held_out)
        speaker = _shuffled(targets[:set_size] + others[:set_size], rng)
        listener = _shuffled(targets[-set_size:] + others[-set_size:], rng)
        setups.append(_setup(game, speaker, listener, targets, concept, not held_out))
    return setups


def _shuffled(board: list[str], rng: np.random.Generator) -> list[str]:
    return [board[place] for place in rng.permutation(len(board))]


def _setup(
    game: str,
    speaker: list[str],
    listener: list[str],
    targets: Collection[str],
    concept: str | None = None,
    seen: bool | None = None,
) -> Setup:
    def places(board: list[str]) -> list[int]:
        return [place for place, name in enumerate(board) if name in targets]

    return Setup(game, speaker, places(speaker), listener, places(listener), concept, seen)
