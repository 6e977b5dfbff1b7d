"""Plays a run's validation or test games: new images, and sampled or greedy messages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from signalry.agents.emergent.agent import EmergentAgent
from signalry.core.random import stream
from signalry.games.boards import Boards, Deal
from signalry.games.game import Game
from signalry.games.play import Played, play
from signalry.games.player import AnyMessage, Said, Turn
from signalry.worlds.concepts.scheme import Stage
from signalry.worlds.dataset import Dataset

# Images on one side of a batch: enough to spread overheads, and few enough to stay in cache.
_IMAGES_PER_CPU_BATCH, _IMAGES_PER_GPU_BATCH = 1280, 10_240
_GAMES_PER_POOLED_IMAGE = 30  # there are 30 kinds, so a batch draws one new image for each game


class Evaluator:
    """Games are numbered, and the same range always gives the same games."""

    def __init__(
        self,
        agent: EmergentAgent,
        game: Game,
        dataset: Dataset,
        stage: Stage,
        seed: int,
        pool: int = 0,
    ) -> None:
        self.agent, self.game, self.dataset = agent, game, dataset
        self.channel = agent.channel.settings
        pool = pool and max(pool, 2 * game.distractors)
        self.batches = game.batches(dataset, stage, agent.spec, pool=pool)
        images = _IMAGES_PER_CPU_BATCH if agent.spec.device.type == "cpu" else _IMAGES_PER_GPU_BATCH
        self._batch = _GAMES_PER_POOLED_IMAGE * pool or max(
            1, images // (2 * game.distractors or 1)
        )
        self._stream_name = (seed, stage)
        self._players = replace(agent, name="teacher"), replace(agent, name="student")

    def available(self, wanted: int) -> int:
        return min(wanted, self.batches.limit or wanted)

    def deals(
        self, games: range, *, listener: bool = True, most: int = 2**20
    ) -> Iterator[tuple[Deal, Turn]]:
        device = self.agent.spec.device
        size = min(most, self._batch)
        for start in range(0, len(games), size):
            numbers = games[start : start + size]
            rng = stream(device, *self._stream_name, numbers.start)
            with torch.inference_mode():
                deal = self.batches.deal(numbers, rng, listener=listener)
            yield deal, Turn(self.game, rng)

    def play(self, games: range) -> Iterator[Played]:
        return (play(*self._players, deal, turn) for deal, turn in self.deals(games))

    def speak(self, games: range) -> Iterator[tuple[Deal, list[Said]]]:
        """The teacher alone, which is quicker where only its language is measured."""
        for deal, turn in self.deals(games, listener=False):
            yield deal, self.agent.speak_batch(*deal.speaker, turn)

    def listen(self, boards: Boards, messages: Sequence[AnyMessage]) -> Tensor:
        """The student's picks for messages from elsewhere."""
        turn = Turn(self.game, stream(self.agent.spec.device, *self._stream_name, "hear"))
        return self.agent.listen_batch(boards, messages, turn).places
