"""Plays evaluation games: fresh images in every game, and sampled messages."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from signalry.agents.emergent.channel import Messages
from signalry.agents.emergent.pair import Pair
from signalry.core import SignalryError
from signalry.core.device import Machine
from signalry.core.random import stream
from signalry.games.boards import Boards, Deal
from signalry.games.game import Game
from signalry.records.trial import Trial
from signalry.worlds.world import Stage, World

# Images on one side of a batch: enough to spread overheads, and few enough to stay in cache.
_IMAGES_PER_BATCH = {"cpu": 1280, "cuda": 10_240}


@dataclass(frozen=True)
class Played:
    deal: Deal
    messages: Messages
    picks: Tensor | None  # None where only the teacher played


class Arena:
    """A pair, a game, and the games of one stage."""

    def __init__(
        self, pair: Pair, game: Game, world: World, stage: Stage, machine: Machine, seed: int
    ) -> None:
        self.pair, self.game, self.world = pair, game, world
        self.supply = world.supply(stage, single_objects=game.single_objects)
        self._machine = machine
        self._stream = (seed, stage)

    def available(self, wanted: int) -> int:
        return min(wanted, self.supply.limit or wanted)

    def play(self, games: range, *, listen: bool = True) -> Iterator[Played]:
        # The teacher's board is dealt alike in setref and concept, so alone it needs no second.
        game = self.game if listen else replace(self.game, new_images=0)
        batch = max(1, _IMAGES_PER_BATCH[self._machine.device.type] // (2 * game.set_size))
        self.pair.eval()
        for start in range(0, len(games), batch):
            numbers = games[start : start + batch]
            rng = stream(self._machine.device, *self._stream, numbers.start)
            with torch.inference_mode():
                deal = game.deal(self.supply, numbers, rng)
                with self._machine.autocast():
                    said = self.pair.speak(deal.speaker.boards, deal.speaker.targets, rng)
                    picks = None
                    if listen:
                        scores = self._listen(deal.listener.boards, said, rng)
                        if scores.isnan().any():
                            raise SignalryError(
                                "the student's scores turned NaN; lower training.learning_rate"
                            )
                        picks = game.picks(scores)
            yield Played(deal, said, picks)

    def hear(self, boards: Boards, symbols: Tensor) -> Tensor:
        """The student's picks for messages from elsewhere: (games, length), padded with 0."""
        channel, device = self.pair.teacher.channel, self._machine.device
        self.pair.eval()
        with torch.inference_mode(), self._machine.autocast():
            said = channel.carry(symbols.to(device))
            rng = stream(device, *self._stream, "hear")
            return self.game.picks(self._listen(boards, said, rng))

    def _listen(self, boards: Boards, said: Messages, rng: torch.Generator) -> Tensor:
        # Joint inference weighs sets, and cannot rank single images.
        listener = self.pair.student if self.game.forced_choice else self.pair
        return listener.listen(boards, said, rng)

    def trials(self, games: range) -> Iterator[Trial]:
        channel = self.pair.teacher.channel.settings
        for played in self.play(games):
            deal, said, picks = played.deal, played.messages, played.picks
            assert picks is not None
            accuracy = self.game.accuracy(picks, deal.listener.targets).tolist()
            continuous = channel.kind == "continuous"
            messages = said.vectors.tolist() if continuous else list(map(list, said.symbols()))
            chances = said.log_probability.tolist()
            boards = [self._names(side.items) for side in (deal.speaker, deal.listener)]
            places = [_places(m) for m in (deal.speaker.targets, deal.listener.targets, picks)]
            for row, number in enumerate(deal.concepts.tolist()):
                yield Trial(
                    game=self.game.name,
                    concept=self.world.concepts[number].name,
                    seen=self.world.concepts[number].seen,
                    speaker="teacher",
                    listener="student",
                    speaker_board=boards[0][row],
                    speaker_targets=places[0][row],
                    listener_board=boards[1][row],
                    listener_targets=places[1][row],
                    message=messages[row],
                    message_log_probability=chances[row] if channel.discrete else None,
                    picks=places[2][row],
                    outcome="success" if accuracy[row] == 1 else "failure",
                    accuracy=round(accuracy[row], 6),
                )

    def _names(self, items: Tensor) -> list[list[str]]:
        return [list(map(self.supply.item_name, board)) for board in items.tolist()]


def _places(masks: Tensor) -> list[list[int]]:
    return [[place for place, chosen in enumerate(mask) if chosen] for mask in masks.tolist()]
