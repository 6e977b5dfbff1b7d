"""Trains a teacher and a student together, through their channel."""

from dataclasses import replace

import torch
from torch import Tensor

from signalry.agents.emergent.channel import Messages
from signalry.agents.emergent.pair import Pair
from signalry.agents.emergent.teachers import Speech
from signalry.core.device import Machine
from signalry.core.random import seeded, stream
from signalry.games.boards import Deal
from signalry.games.game import Game
from signalry.learning.hearing import Hearing, hear, hear_every_length
from signalry.learning.settings import TrainingSettings
from signalry.learning.turnover import Turnover
from signalry.worlds.world import Supply

_COSTS_RISE = (0.2, 0.6)  # between these shares of the steps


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
        self._turnover = Turnover(
            pair, self.optimiser, settings, lambda rng: self._deal(rng).speaker, seed
        )

    @property
    def pressed_from(self) -> int:
        """The step by which every cost is at its full size, and the last replacement made."""
        channel, settings = self.pair.teacher.channel.settings, self._settings
        costs = channel.length_cost or channel.entropy_cost or settings.simplicity
        periods = filter(None, (settings.new_student_every, settings.new_teacher_every))
        replacements = [(self._steps - 1) // every * every for every in periods]
        return max([int(_COSTS_RISE[1] * self._steps) if costs else 0, *replacements])

    def step(self, number: int) -> Tensor:
        """Takes step `number`, from 0. Returns its loss and accuracy, still on the device."""
        settings = self._settings
        rng = stream(self._machine.device, self._seed, "train", number)
        self.pair.train()
        self._turnover.before(number)
        self.optimiser.zero_grad()
        figures = []
        for turn in range(settings.passes):
            deal = self._deal(rng)
            # Pretrained layers and users' own draw from torch's global stream.
            with self._machine.autocast(), seeded(self._seed, "layers", number, turn):
                objective, loss, accuracy = self._play(deal, number, rng)
            torch.autograd.backward(objective / settings.passes)
            figures.append(torch.stack([loss.detach(), accuracy]))
        torch.nn.utils.clip_grad_norm_(self._weights, settings.clip, foreach=True)
        self.optimiser.param_groups[0]["lr"] = self._learning_rate(number)
        self.optimiser.step()
        return torch.stack(figures).mean(0)

    def _deal(self, rng: torch.Generator) -> Deal:
        return self._game.deal(self.supply, range(self._settings.batch), rng)

    def _play(self, deal: Deal, number: int, rng: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """The objective, and the student's loss and accuracy."""
        pair, game, settings = self.pair, self._game, self._settings
        seat = number % len(pair.teachers)
        opposite = seat if pair.coupling.swaps_roles else number // len(pair.teachers)
        teacher, student = pair.teachers[seat], pair.students[opposite % len(pair.students)]
        speaker, channel, pressure = deal.speaker, teacher.channel, self._pressure(number)
        speech: Speech = teacher(speaker.boards, speaker.targets, channel, rng)
        heard = channel.garble(speech.messages, rng)
        if channel.withholds_end:
            hearing = hear_every_length(game, student, deal.listener, heard, pressure, rng)
        else:
            hearing = hear(game, student, deal.listener, heard, rng)
        costs = channel.settings.length_cost * hearing.lengths
        losses = hearing.losses + pressure * costs
        objective = losses.mean() + channel.surrogate_loss(heard, losses)
        objective = objective + pressure * channel.settings.entropy_cost * heard.entropy.mean()
        if speech.own_scores is not None:
            own_loss = game.loss(speech.own_scores, speaker.targets).mean()
            objective = objective + settings.teacher_loss * own_loss
        if speech.complexity is not None:
            objective = objective + pressure * settings.simplicity * speech.complexity.mean()
        if pair.coupling.shares_data:
            objective = objective + self._share(deal, speech.messages, hearing, 1 - seat, rng)
        return objective, hearing.losses.mean(), hearing.accuracy.mean()

    def _share(
        self, deal: Deal, sent: Messages, hearing: Hearing, seat: int, rng: torch.Generator
    ) -> Tensor:
        """Each agent learns the other role from the games that it won, on its own board."""
        speaker, listener, heard = deal.speaker, deal.listener, hearing.messages
        said = replace(sent, vectors=sent.vectors.detach()).cut(heard.lengths)
        listening = hear(self._game, self.pair.students[seat], speaker, said, rng).losses
        fit = self.pair.teachers[seat].log_probability(
            listener.boards, listener.targets, heard, rng
        )
        # Both are whole actions' log-probabilities, on the scale of the game's own loss.
        judgements = 1 if self._game.forced_choice else listener.targets.shape[1]
        return ((hearing.accuracy == 1) * (listening - fit / judgements)).mean()

    def _pressure(self, number: int) -> float:
        """From 0 to 1. Costs that come before a language is of any use would silence it."""
        start, end = _COSTS_RISE
        return min(1, max(0, (number / self._steps - start) / (end - start)))

    def _learning_rate(self, number: int) -> float:
        rising = (number + 1) / max(1, self._settings.warmup * self._steps)
        falling = (self._steps - number) / max(1, self._settings.cooldown * self._steps)
        return self._settings.learning_rate * min(1, rising, falling)
