"""Lays out single trials of named items. This needs no torch."""

from collections.abc import Collection, Sequence

import numpy as np

from signalry.records.live import Layout
from signalry.records.trial import Outcome


class OneTarget:
    """The ref game's single trials, which are all that a study of people alone needs of it."""

    name = "ref"
    many_picks = False

    def deal_on(self, board: Sequence[str], rng: np.random.Generator) -> Layout:
        speaker, listener = shuffled(board, rng), shuffled(board, rng)
        return layout_of(speaker, listener, [board[int(rng.integers(len(board)))]])

    def deal_again(self, layout: Layout, rng: np.random.Generator) -> Layout:
        # Earlier targets can come again, or a listener could rule them out.
        target = layout.speaker_board[rng.integers(len(layout.speaker_board))]
        return layout_of(layout.speaker_board, layout.listener_board, [target])

    def repeated(self, layout: Layout, repetitions: int, rng: np.random.Generator) -> list[Layout]:
        return [
            layout_of(layout.speaker_board, layout.listener_board, [target])
            for _ in range(repetitions)
            for target in shuffled(layout.speaker_board, rng)
        ]

    @staticmethod
    def outcome(picks: list[int], layout: Layout) -> Outcome:
        return "success" if picks == layout.listener_targets else "failure"


def layout_of(
    speaker: list[str], listener: list[str], targets: Collection[str], concept: str | None = None
) -> Layout:
    return Layout(
        speaker_board=speaker,
        speaker_targets=[place for place, name in enumerate(speaker) if name in targets],
        listener_board=listener,
        listener_targets=[place for place, name in enumerate(listener) if name in targets],
        concept=concept,
    )


def shuffled(board: Sequence[str], rng: np.random.Generator) -> list[str]:
    return [board[place] for place in rng.permutation(len(board))]
