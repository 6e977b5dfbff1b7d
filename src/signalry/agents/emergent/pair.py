"""The teacher and the student that are tested, and any others that train with them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from signalry.agents.emergent.channel import Channel, Messages
from signalry.agents.emergent.lexical import LexicalTeacher
from signalry.agents.emergent.settings import AgentSettings, ChannelSettings, CouplingSettings
from signalry.agents.emergent.students import (
    DotProductStudent,
    EmergentStudent,
    NamingStudent,
    OwnStudent,
)
from signalry.agents.emergent.teachers import EmergentTeacher, OwnTeacher, PrototypeTeacher
from signalry.agents.emergent.text import READERS, WRITERS
from signalry.agents.encoders.build import AnyEncoder, new_encoder
from signalry.agents.joint import joint, likeliest_sets, margins, set_log_probability
from signalry.core.random import seeded
from signalry.games.boards import Inputs


class Pair(nn.Module):
    """A teacher and a student who play each other share no weights.

    Under coupling there are two agents. Each is a teacher and a student with one encoder:
    the first teacher and the second student, and the second teacher and the first student.
    """

    def __init__(
        self,
        agents: AgentSettings,
        channel: ChannelSettings,
        coupling: CouplingSettings,
        encoder: Callable[[], AnyEncoder],
        *,
        seed: int,
        judges: bool,
        answers: int = 0,
        freeze: str | None = None,
    ) -> None:
        """`answers` is how many values the students can name, or 0 if they pick from boards."""
        super().__init__()
        self.answers = answers
        self.fingerprints: dict[str, str] = {}  # hashes of its data, saved in checkpoints
        self.coupling = coupling
        self._agents, self._channel = agents, channel
        self._encoder, self._judges = encoder, judges
        with seeded(seed, "weights"):
            self.teacher, self.student = self.new_teacher(), self.new_student()
            teachers = [self.new_teacher() for _ in range(agents.teachers - 1)]
            students = [self.new_student() for _ in range(agents.students - 1)]
            if coupling.swaps_roles:
                teachers = [self.new_teacher(self.student.encoder)]
                students = [self.new_student(self.teacher.encoder)]
        self.teachers, self.students = [self.teacher, *teachers], [self.student, *students]
        self.others = nn.ModuleList([*teachers, *students])
        self.frozen: list[nn.Module] = []
        if freeze:
            self.frozen += self.teachers if freeze == "teacher" else self.students
        for agent in self.frozen:
            agent.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Frozen agents play as they do in tests, and their batch statistics stay as they are."""
        super().train(mode)
        for agent in self.frozen:
            agent.eval()
        return self

    def new_teacher(self, encoder: AnyEncoder | None = None) -> EmergentTeacher:
        settings, parts = self._agents, (encoder or self._encoder(), Channel(self._channel))
        if settings.teacher in WRITERS:
            return PrototypeTeacher(*parts, settings, judges=self._judges)
        if settings.teacher == "lexical":
            return LexicalTeacher(*parts, settings)
        return OwnTeacher(*parts, settings.teacher)

    def new_student(self, encoder: AnyEncoder | None = None) -> EmergentStudent:
        if self.answers:
            encoder = new_encoder("identity", (self.answers,), "")
        settings, parts = self._agents, (encoder or self._encoder(), Channel(self._channel))
        if settings.student in READERS:
            return (NamingStudent if self.answers else DotProductStudent)(*parts, settings)
        return OwnStudent(*parts, settings.student, names=bool(self.answers))

    def speak(self, boards: Inputs, targets: Tensor, rng: torch.Generator) -> Messages:
        if not self.coupling.infers_jointly:
            return self.teacher.speak(boards, targets, rng)
        return JointAgent(self.teacher, self.students[1], self.coupling).speak(boards, targets, rng)

    def listen(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        if not self.coupling.infers_jointly:
            return self.student.listen(boards, messages, rng)
        agent = JointAgent(self.teachers[1], self.student, self.coupling)
        return agent.listen(boards, messages, rng)


@dataclass(frozen=True)
class JointAgent:
    """Joint inference for an agent that is both a teacher and a student."""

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
