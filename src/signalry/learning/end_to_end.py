"""Trains a teacher and a student together, through their channel."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from signalry.agents.emergent.agent import EmergentAgent
from signalry.agents.emergent.channel import GreedyChannel
from signalry.agents.emergent.teachers import TeacherOutput
from signalry.core.random import seeded, stream
from signalry.games.boards import Deal, Inputs, Side
from signalry.games.game import Game
from signalry.learning.listening import listen_to_every_length, way_of_listening
from signalry.learning.objectives import Batch, Term, built_in_objectives, total_loss
from signalry.learning.optimiser import Optimiser
from signalry.learning.replacement import Replacement
from signalry.learning.settings import TrainingSettings
from signalry.worlds.dataset import Dataset

_PENALTY_RAMP = (0.2, 0.6)  # penalties ramp up between these fractions of the steps


class Learner:
    """A step depends only on the weights, the optimiser's state, the seed and its number."""

    def __init__(
        self,
        agent: EmergentAgent,
        game: Game,
        dataset: Dataset,
        settings: TrainingSettings,
        *,
        seed: int,
        steps: int,
        objectives: Sequence[Term] = (),
        earlier_steps: int = 0,
        taught: bool = False,
    ) -> None:
        """Steps are numbered on from `earlier_steps`, so that an extended run meets new games.

        A teacher who is already `taught` has a language, so it pays costs in full from the start.
        """
        self._earlier_steps, self._taught, self._greedy = earlier_steps, taught, agent.greedy
        self.pair, self._machine, self._spec = agent.pair, agent.machine, agent.spec
        self._game, self._settings, self._seed, self._steps = game, settings, seed, steps
        self.batches = game.batches(
            dataset, "train", agent.spec, pool=settings.pool, hide_held_out=settings.hide_held_out
        )
        self._objectives = [*built_in_objectives(self.pair, settings), *objectives]
        self._listen = way_of_listening(settings)
        self._modes = [(module, module.training) for module in self.pair.train().modules()]
        self._weights = list(self.pair.parameters())
        encoders = dict.fromkeys(one.encoder for one in (*self.pair.teachers, *self.pair.students))
        matrices = [w for encoder in encoders for w in encoder.parameters() if w.ndim > 1]
        rates = [
            *((student, settings.student_learning_rate) for student in self.pair.students),
            *((teacher, settings.teacher_learning_rate) for teacher in self.pair.teachers),
        ]
        factors: dict[Tensor, float] = {
            weight: (rate or settings.learning_rate) / settings.learning_rate
            for one, rate in rates
            for weight in one.parameters()
        }
        self.optimiser = Optimiser(
            self._weights, settings.weight_decay, matrices, settings.muon_rate, factors
        )
        self.replacement = Replacement(
            self.pair,
            self.optimiser,
            settings,
            lambda rng: self._shown(self._deal(rng).speaker),
            seed,
        )

    @property
    def settled_from(self) -> int:
        """The step by which every penalty has its full weight, and the last replacement is made."""
        channel, settings = self.pair.teacher.channel.settings, self._settings
        costs = channel.sums_over_lengths or channel.entropy_cost or settings.simplicity
        costs = costs and not self._taught
        periods = filter(None, (settings.new_student_every, settings.new_teacher_every))
        replacements = [(self._steps - 1) // every * every for every in periods]
        return max([int(_PENALTY_RAMP[1] * self._steps) if costs else 0, *replacements])

    def step(self, number: int) -> Tensor:
        """Takes step `number`, from 0. Returns its loss and accuracy, still on the device."""
        settings = self._settings
        rng = stream(self._machine.device, self._seed, "train", self._earlier_steps + number)
        if any(module.training != mode for module, mode in self._modes):
            self.pair.train()  # which is slow beside a small step
        self.replacement.before(number)
        self.optimiser.zero_grad()
        figures = []
        for pass_number in range(settings.passes):
            deal = self._deal(rng)
            # Pretrained layers and users' own draw from torch's global stream.
            with self._machine.autocast(), seeded(self._seed, "layers", number, pass_number):
                batch = self._play(deal, number, rng)
                loss = total_loss(batch, self._objectives)
            torch.autograd.backward(loss / settings.passes)
            figures.append(
                torch.stack([batch.losses.mean().detach(), batch.listening.accuracy.mean()])
            )
        torch.nn.utils.clip_grad_norm_(self._weights, settings.clip)
        self.optimiser.update(self._learning_rate(number))
        return torch.stack(figures).mean(0)

    def _deal(self, rng: torch.Generator) -> Deal:
        return self.batches.deal(range(self._settings.batch), rng)

    def _shown(self, side: Side) -> tuple[Inputs, Tensor]:
        return side.boards.inputs(self._spec), side.targets

    def _play(self, deal: Deal, number: int, rng: torch.Generator) -> Batch:
        pair, game = self.pair, self._game
        speaker, listener = self._shown(deal.speaker), self._shown(deal.listener)
        seat = number % len(pair.teachers)
        opposite = seat if pair.coupling.swaps_roles else number // len(pair.teachers)
        teacher, student = pair.teachers[seat], pair.students[opposite % len(pair.students)]
        start, end = _PENALTY_RAMP
        ramp = min(1, max(int(self._taught), (number / self._steps - start) / (end - start)))
        shown = replace(speaker[0], features=teacher.see(speaker[0])), speaker[1]
        greedy = self._greedy and teacher in pair.frozen  # it speaks as it does in tests
        channel = GreedyChannel(teacher.channel) if greedy else teacher.channel
        speech: TeacherOutput = teacher(*shown, channel, rng)
        heard = teacher.channel.add_noise(speech.messages, rng)
        judged = replace(listener[0], features=student.see(listener[0])), listener[1]
        if teacher.channel.marginalises_length:
            result = listen_to_every_length(game, student, *judged, heard, ramp, rng, self._listen)
        else:
            result = self._listen(game, student, *judged, heard, rng)
        items = None
        if teacher.channel.settings.baseline == "item":
            numbers = deal.speaker.boards.numbers.to(rng.device)
            items = numbers.gather(1, speaker[1].max(1, True).indices)[:, 0]
        return Batch(
            number, ramp, teacher, student, game, shown, judged, speech, items, heard, result, rng
        )

    def _learning_rate(self, number: int) -> float:
        rising = (number + 1) / max(1, self._settings.warmup * self._steps)
        falling = (self._steps - number) / max(1, self._settings.cooldown * self._steps)
        return self._settings.learning_rate * min(1, rising, falling)
