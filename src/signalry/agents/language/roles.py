"""The two roles as they are played in English, by models, simulated partners or people."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from signalry.agents.language.model import Board
from signalry.agents.protocols import Listener, Speaker


class Utterance(NamedTuple):
    text: str
    log_probability: float | None = None


EnglishSpeaker = Speaker[Sequence[Board], list[Utterance]]
EnglishListener = Listener[Sequence[Board], Sequence[str]]


@dataclass(frozen=True)
class Player:
    """Its listener's scores are log-probabilities, up to a constant for each board."""

    name: str
    speaker: EnglishSpeaker
    listener: EnglishListener
