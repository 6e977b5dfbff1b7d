"""Reference games on boards of named items: one message, one click."""

from dataclasses import dataclass

import numpy as np

from signalry.worlds.catalogue import Catalogue


@dataclass(frozen=True)
class Setting:
    speaker_board: list[str]
    listener_board: list[str]
    target: str


def deal_settings(
    catalogue: Catalogue, count: int, rng: np.random.Generator, *, held_out: bool = False
) -> list[Setting]:
    """Each on a new board, which the two players see in independent orders."""
    settings = []
    for _ in range(count):
        board = catalogue.board(rng, held_out=held_out)
        orders = [[board[place] for place in rng.permutation(len(board))] for _ in range(2)]
        settings.append(Setting(orders[0], orders[1], board[rng.integers(len(board))]))
    return settings
