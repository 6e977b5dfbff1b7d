"""Trains a teacher and a student together, through their channel."""

import torch
from torch import Tensor

from signalry.agents.pair import Pair
from signalry.games.boards import Deal
from signalry.games.game import Game
from signalry.learning.settings import TrainingSettings
from signalry.worlds.machine import Machine
from signalry.worlds.sampling import seeded, stream
from signalry.worlds.world import Supply


class Learner:
    """A step depends only on the weights, the optimiser's state, the seed and its number."""

    def __init__(
        self,
        pair: Pair,
        game: Game,
        supply: Supply,
        settings: TrainingSettings,
        machine: Machine,
        *,
        seed: int,
        steps: int,
    ) -> None:
        self.pair, self._game, self.supply = pair, game, supply
        self._settings, self._machine = settings, machine
        self._seed, self._steps = seed, steps
        self._weights = list(pair.parameters())
        self.optimiser = torch.optim.Adam(self._weights, fused=True)

    def step(self, number: int) -> Tensor:
        """Takes step `number`, from 0. Returns its loss and accuracy, still on the device."""
        settings = self._settings
        rng = stream(self._machine.device, self._seed, "train", number)
        self.pair.train()
        self.optimiser.zero_grad()
        figures = []
        for turn in range(settings.passes):
            deal = self._game.deal(self.supply, range(settings.batch), rng)
            # Pretrained layers and users' own draw from torch's global stream.
            with self._machine.autocast(), seeded(self._seed, "layers", number, turn):
                objective, loss, accuracy = self._play(deal, rng)
            torch.autograd.backward(objective / settings.passes)
            figures.append(torch.stack([loss.detach(), accuracy]))
        torch.nn.utils.clip_grad_norm_(self._weights, settings.clip, foreach=True)
        self.optimiser.param_groups[0]["lr"] = self._learning_rate(number)
        self.optimiser.step()
        return torch.stack(figures).mean(0)

    def _play(self, deal: Deal, rng: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        game, teacher, speaker, listener = (
            self._game,
            self.pair.teacher,
            deal.speaker,
            deal.listener,
        )
        messages, own_scores = teacher.speak_and_judge(speaker.boards, speaker.targets, rng)
        scores = self.pair.student.listen(listener.boards, messages, rng)
        losses = game.loss(scores, listener.targets)
        objective = losses.mean() + teacher.channel.surrogate_loss(messages, losses)
        if own_scores is not None:
            own_loss = game.loss(own_scores, speaker.targets).mean()
            objective = objective + self._settings.teacher_loss * own_loss
        return objective, losses.mean(), game.accuracy(game.picks(scores), listener.targets).mean()

    def _learning_rate(self, number: int) -> float:
        rising = (number + 1) / max(1, self._settings.warmup * self._steps)
        falling = (self._steps - number) / max(1, self._settings.cooldown * self._steps)
        return self._settings.learning_rate * min(1, rising, falling)
