"""A simulated listener that is fitted to what some recorded people called each item."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import log

import torch
from torch import Tensor

from signalry.agents.language.memory import pieces
from signalry.agents.language.player import Board, TextPlayer
from signalry.records.trial import SIMULATED_PLAYER, Trial

_PRIOR = 1000  # pieces of everyone's language that each item's own are mixed with


class FittedListener(TextPlayer):
    """Naive Bayes over words and their pieces, so it shares no encoder with any learner.

    It knows an item that those people never named by the world's own `descriptions`.
    """

    name = f"{SIMULATED_PLAYER}, fitted to other pairs"

    def __init__(
        self, trials: Iterable[Trial], descriptions: Callable[[str], Sequence[str]]
    ) -> None:
        said: dict[str, set[tuple[str | None, str]]] = defaultdict(set)
        for trial in trials:
            target = trial.target
            said[target].add((trial.pair, str(trial.message)))
        self._descriptions = descriptions
        self._counts = {item: _counted(text for _, text in own) for item, own in said.items()}
        self._everyone = _counted(text for own in said.values() for _, text in own)

    def scores(self, boards: Sequence[Board], texts: Sequence[str], rng: torch.Generator) -> Tensor:
        rows = zip(boards, texts, strict=True)
        return torch.tensor([[self._fit(text, item) for item in board] for board, text in rows])

    def _fit(self, text: str, item: str) -> float:
        if item not in self._counts:
            self._counts[item] = _counted(self._descriptions(item))
        (own, size), (everyone, total) = self._counts[item], self._everyone
        gains = (
            log((own[piece] * (total + 1) / (everyone[piece] + 1) + _PRIOR) / (size + _PRIOR))
            for piece in pieces(text)
        )
        # A word's pieces are far from independent, and their plain sum would be too sure.
        return float(sum(gains) / max(1, len(pieces(text))) ** 0.5)


def _counted(texts: Iterable[str]) -> tuple[Counter[str], int]:
    counts = Counter(piece for text in texts for piece in pieces(text))
    return counts, counts.total()
