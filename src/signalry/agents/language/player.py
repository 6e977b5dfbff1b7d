"""The base of Signalry's players who use words: its models and its simulated partners."""

from collections.abc import Sequence

import torch
from torch import Tensor

from signalry.agents.joint import set_log_probability
from signalry.core import SignalryError
from signalry.games.boards import Boards
from signalry.games.player import AnyMessage, Picks, Player, Said, Turn
from signalry.records.trial import message_text

Board = Sequence[str]  # item names, in the order that this player sees them


class TextPlayer(Player):
    """It hears a message of symbols as their numbers, such as "3 7 2"."""

    batched = True

    def describe(
        self, boards: Sequence[Board], targets: Tensor, rng: torch.Generator
    ) -> list[Said]:
        """An utterance for each board, about its (games, places) boolean targets."""
        raise NotImplementedError

    def scores(self, boards: Sequence[Board], texts: Sequence[str], rng: torch.Generator) -> Tensor:
        """(games, places) logits: of one choice among the places or, with many picks, of each."""
        raise NotImplementedError

    def speak_batch(self, boards: Boards, targets: Tensor, turn: Turn) -> list[Said]:
        return self.describe(boards.names, targets, turn.rng)

    def listen_batch(self, boards: Boards, messages: Sequence[AnyMessage], turn: Turn) -> Picks:
        scores = self.scores(boards.names, list(map(message_text, messages)), turn.rng)
        if scores.isnan().any():
            raise SignalryError("the model's scores turned NaN; lower learning.learning_rate")
        picks = turn.game.picks(scores)
        if turn.game.many_picks:
            return Picks(picks, set_log_probability(scores, picks).tolist())
        return Picks(picks, scores.log_softmax(1)[picks].tolist())
