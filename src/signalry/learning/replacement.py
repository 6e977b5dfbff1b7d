"""Replaces agents during training: student resets, and iterated learning."""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn

from signalry.agents.emergent.pair import Pair
from signalry.agents.emergent.teachers import EmergentTeacher
from signalry.core import SignalryError
from signalry.core.random import seeded, stream
from signalry.games.boards import Inputs
from signalry.learning.optimiser import Optimiser
from signalry.learning.settings import TrainingSettings


class Replacement:
    """Agents are replaced in turn, between two steps, so no checkpoint falls inside imitation."""

    def __init__(
        self,
        pair: Pair,
        optimiser: Optimiser,
        settings: TrainingSettings,
        deal: Callable[[torch.Generator], tuple[Inputs, Tensor]],
        seed: int,
    ) -> None:
        self._pair, self._optimiser, self._settings = pair, optimiser, settings
        self._deal, self._seed = deal, seed
        self._trainable = [w for one in pair.teachers for w in one.parameters() if w.requires_grad]

    def before(self, step: int) -> None:
        pair, settings = self._pair, self._settings
        if settings.student_warmup:
            self._hold_teachers(False)  # a new one has to imitate first
        if turn := _turn(step, settings.new_student_every):
            with seeded(self._seed, "new student", step):
                self.reset(pair.students[turn % len(pair.students)])
        if turn := _turn(step, settings.new_teacher_every):
            teacher = pair.teachers[turn % len(pair.teachers)]
            parent = deepcopy(teacher).eval()
            with seeded(self._seed, "new teacher", step):
                self.reset(teacher)
                self._imitate(teacher, parent, step)
        if settings.student_warmup and (every := settings.new_student_every):
            self._hold_teachers(step >= every and step % every < settings.student_warmup)

    def _hold_teachers(self, held: bool) -> None:
        for weight in self._trainable:
            weight.requires_grad_(not held)
        for teacher in self._pair.teachers if held else ():
            teacher.eval()

    def reset(self, agent: nn.Module) -> None:
        if agent in self._pair.frozen:
            raise SignalryError("a frozen agent cannot be reset, since it would never learn again")
        new = self._pair.new_teacher if agent in self._pair.teachers else self._pair.new_student
        agent.load_state_dict(new().state_dict())
        for weight in agent.parameters():
            self._optimiser.state.pop(weight, None)

    def _imitate(self, child: EmergentTeacher, parent: EmergentTeacher, step: int) -> None:
        """Imitation is too short to copy everything, so what is easy to learn survives."""
        rate = self._settings.teacher_learning_rate or self._settings.learning_rate
        optimiser = Optimiser(dict.fromkeys(child.parameters(), rate))
        device = next(child.parameters()).device
        for update in range(self._settings.imitation_steps):
            rng = stream(device, self._seed, "imitate", step, update)
            side = self._deal(rng)
            with torch.no_grad():
                messages = parent.speak(*side, rng)
            fit = child.log_probability(*side, messages, rng)
            optimiser.zero_grad()
            torch.autograd.backward(-fit.mean())
            optimiser.update()


def _turn(step: int, every: int) -> int:
    """Which replacement is due at this step, from 1, or else 0."""
    return step // every if every and step % every == 0 else 0
