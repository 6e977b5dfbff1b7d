"""Joint inference for an emergent agent that is both a teacher and a student."""

from dataclasses import dataclass

import torch
from torch import Tensor

from signalry.agents.emergent.channel import Messages
from signalry.agents.emergent.settings import CouplingSettings
from signalry.agents.emergent.students import EmergentStudent
from signalry.agents.emergent.teachers import EmergentTeacher
from signalry.agents.joint import joint, likeliest_sets, margins, set_log_probability
from signalry.games.boards import Inputs


@dataclass(frozen=True)
class JointAgent:
    teacher: EmergentTeacher
    student: EmergentStudent
    settings: CouplingSettings

    def speak(self, boards: Inputs, targets: Tensor, rng: torch.Generator) -> Messages:
        """Samples several messages, and sends the one that its own student understands best."""
        count, games = self.settings.candidates, len(targets)
        boards, targets = boards.repeated(count), targets.repeat(count, 1)
        candidates = self.teacher.speak(boards, targets, rng)
        logits = self.student.listen(boards, candidates, rng)
        best = set_log_probability(logits.float(), targets).view(count, games).argmax(0)
        return candidates.rows(best * games + torch.arange(games, device=best.device))

    def listen(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        """Reranks the likeliest sets by its own teacher's probability of the message for each."""
        logits = self.student.listen(boards, messages, rng).float()
        sets = likeliest_sets(logits, self.settings.candidates)
        games, count, _ = sets.shape
        boards, messages = boards.repeated(count), messages.repeated(count)
        targets = sets.transpose(0, 1).flatten(0, 1)
        said = self.teacher.log_probability(boards, targets, messages, rng)
        heard = set_log_probability(logits[:, None], sets)
        return margins(sets, joint(heard, said.view(count, games).T, self.settings.listening))
