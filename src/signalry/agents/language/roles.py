"""The two roles as they are played in English, by models, simulated partners or people."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from signalry.agents.joint import set_log_probability
from signalry.agents.language.model import Board
from signalry.agents.protocols import Listener, Speaker


class Utterance(NamedTuple):
    text: str
    log_probability: float | None = None


EnglishSpeaker = Speaker[Sequence[Board], list[Utterance]]
EnglishListener = Listener[Sequence[Board], Sequence[str]]


@dataclass(frozen=True)
class Player:
    """Its listener's scores are logits: of one choice among the places, or if many, of each."""

    name: str
    speaker: EnglishSpeaker
    listener: EnglishListener


def as_sets(places: Sequence[Sequence[int]], size: int) -> Tensor:
    """Lists of places as (boards, size) boolean rows."""
    return torch.tensor([[place in row for place in range(size)] for row in places])


def picked(scores: Tensor, *, many: bool) -> list[tuple[list[int], float]]:
    """For each board, the places that a listener picks, and the log-probability of that."""
    if many:
        chances = set_log_probability(scores, scores > 0)
        places = [[n for n, score in enumerate(row) if score > 0] for row in scores.tolist()]
    else:
        chances, best = scores.log_softmax(1).max(1)
        places = best[:, None].tolist()
    return list(zip(places, chances.tolist(), strict=True))
