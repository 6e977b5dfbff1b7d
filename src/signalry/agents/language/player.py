"""The base of Signalry's players who use words: its models and its simulated partners."""

from collections.abc import Sequence

import torch
from torch import Tensor

from signalry.agents.joint import set_log_probability
from signalry.agents.language.memory import (
    evidence,
    is_repeated,
    names_to_try,
    shortest_understood,
)
from signalry.agents.language.settings import MemorySettings
from signalry.core.errors import DivergedError
from signalry.games.boards import Boards
from signalry.games.game import Game
from signalry.games.player import AnyMessage, Picks, Player, Said, Turn
from signalry.records.trial import message_text

Board = Sequence[str]  # item names, in the order that this player sees them


def picks_from(scores: Tensor, game: Game) -> Picks:
    if scores.isnan().any():
        raise DivergedError("the model's scores turned NaN, so its weights or inputs overflow")
    picks = game.picks(scores)
    if game.many_picks:
        return Picks(picks, set_log_probability(scores, picks).tolist())
    return Picks(picks, scores.log_softmax(1)[picks].tolist())


class TextPlayer(Player):
    """It hears symbols as their numbers, such as "3 7 2", and remembers a repeated game."""

    batched = True
    memory = MemorySettings()

    def describe(
        self, boards: Sequence[Board], targets: Tensor, rng: torch.Generator
    ) -> list[Said]:
        """An utterance for each board, about its (games, places) boolean targets."""
        raise NotImplementedError

    def scores(self, boards: Sequence[Board], texts: Sequence[str], rng: torch.Generator) -> Tensor:
        """(games, places) logits: of one choice among the places or, with many picks, of each."""
        raise NotImplementedError

    def speak_batch(self, boards: Boards, targets: Tensor, turn: Turn) -> list[Said]:
        if not any(map(is_repeated, turn.histories)):
            return self.describe(boards.names, targets, turn.rng)
        said = self._named_again(boards.names, targets.int().argmax(1).tolist(), turn)
        if new := [row for row in range(len(targets)) if row not in said]:
            described = self.describe([boards.names[row] for row in new], targets[new], turn.rng)
            said.update(zip(new, described, strict=True))
        return [said[row] for row in range(len(targets))]

    def listen_batch(self, boards: Boards, messages: Sequence[AnyMessage], turn: Turn) -> Picks:
        texts = list(map(message_text, messages))
        return picks_from(self._with_memory(boards.names, texts, turn), turn.game)

    def _with_memory(self, boards: Sequence[Board], texts: Sequence[str], turn: Turn) -> Tensor:
        scores = self.scores(boards, texts, turn.rng)
        if not any(map(is_repeated, turn.histories)):
            return scores
        rows = zip(boards, texts, turn.histories, strict=True)
        return scores + torch.tensor([evidence(*row, self.memory) for row in rows])

    def _named_again(
        self, boards: Sequence[Board], targets: list[int], turn: Turn
    ) -> dict[int, Said]:
        """By row, for the targets whose name has worked. Its own listener stands in for the other.

        Such a name is not sampled, so it has no log-probability, and its failure trains nothing.
        """
        options = [
            names_to_try(board[place], history) if is_repeated(history) else []
            for board, place, history in zip(boards, targets, turn.histories, strict=True)
        ]
        said = {row: Said(names[0]) for row, names in enumerate(options) if len(names) == 1}
        rows = [row for row, names in enumerate(options) if len(names) > 1 for _ in names]
        if rows:
            texts = [name for row in dict.fromkeys(rows) for name in options[row]]
            turn = turn._replace(histories=[turn.histories[row] for row in rows])
            heard = self._with_memory([boards[row] for row in rows], texts, turn).softmax(1)
            chances = iter(heard[range(len(rows)), [targets[row] for row in rows]].tolist())
            for row in dict.fromkeys(rows):
                own = [next(chances) for _ in options[row]]
                said[row] = Said(shortest_understood(options[row], own, self.memory.confidence))
        return said
