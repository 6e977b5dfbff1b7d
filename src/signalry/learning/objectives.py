"""The terms that are added to the student's loss in a run, Signalry's and users' alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from signalry.agents.emergent.channel import Messages
from signalry.agents.emergent.matching import leave_one_out
from signalry.agents.emergent.pair import Pair
from signalry.agents.emergent.students import EmergentStudent
from signalry.agents.emergent.teachers import EmergentTeacher, TeacherOutput
from signalry.core import SignalryError
from signalry.core.code import Configurable, function
from signalry.games.boards import Inputs
from signalry.games.game import Game
from signalry.games.layouts import OneTarget
from signalry.learning.listening import Listening, listen
from signalry.learning.settings import TrainingSettings


@dataclass(frozen=True)
class Batch:
    """One pass of training. Tensors carry gradients, and have a row for each game."""

    step: int
    """From 0."""
    ramp: float
    """Rises from 0 to 1 in mid-training. Scale penalties by it, or they silence the teacher."""
    teacher: EmergentTeacher
    student: EmergentStudent
    # The rest is not for users.
    game: Game
    speaker: tuple[Inputs, Tensor]
    listener: tuple[Inputs, Tensor]
    speech: TeacherOutput
    items: Tensor | None  # each game's target, if REINFORCE's baseline needs it
    heard: Messages
    listening: Listening
    rng: torch.Generator

    @property
    def messages(self) -> Tensor:
        """(games, length, symbols): one-hot, and zero after the end mark, which is symbol 0."""
        return self.listening.messages.vectors

    @property
    def log_probability(self) -> Tensor:
        return self.heard.log_probability

    @property
    def entropy(self) -> Tensor:
        """The teacher's mean entropy per symbol, in nats."""
        return self.heard.entropy

    @property
    def losses(self) -> Tensor:
        """The student's, as `training.student_loss` defines them."""
        return self.listening.losses


class Objective(Configurable):
    """One term of the loss. From Python, a plain function of a `Batch` will do as well."""

    def __call__(self, batch: Batch) -> Tensor:
        """One number, or a cost for each game. REINFORCE trains the teacher on the latter too."""
        raise SignalryError(f"{type(self).__name__} should define __call__(batch)")


Term = Callable[[Batch], Tensor | None]


def built_in_objectives(pair: Pair, settings: TrainingSettings) -> list[Term]:
    channel = pair.teacher.channel.settings

    def length(batch: Batch) -> Tensor | None:
        if not channel.charges_for_length:
            return None
        costs = channel.length_cost * batch.listening.lengths
        if channel.laziness:  # Rita et al. (2020): hardly any cost until the game is mostly won
            costs = costs * batch.listening.accuracy.mean() ** channel.laziness
        return batch.ramp * costs if channel.sums_over_lengths else costs

    def entropy(batch: Batch) -> Tensor | None:
        if not channel.entropy_cost:
            return None
        return batch.ramp * channel.entropy_cost * batch.entropy.mean()

    def own_board(batch: Batch) -> Tensor | None:
        if (scores := batch.speech.own_scores) is None or pair.answers:  # or a board of one item
            return None
        return settings.teacher_loss * batch.game.loss(scores, batch.speaker[1]).mean()

    def simplicity(batch: Batch) -> Tensor | None:
        if (complexity := batch.speech.complexity) is None or pair.answers:
            return None
        return batch.ramp * settings.simplicity * complexity.mean()

    def neighbours(batch: Batch) -> Tensor | None:
        if not settings.neighbour_loss or pair.answers or isinstance(batch.game, OneTarget):
            return None
        total = batch.losses.new_zeros(())
        for agent, (boards, targets) in (
            (batch.teacher, batch.speaker),
            (batch.student, batch.listener),
        ):
            losses = batch.game.loss(leave_one_out(agent.see(boards), boards, targets), targets)
            first = boards.index.gather(1, targets.byte().argmax(1, True))
            has_other_targets = (targets & (boards.index != first)).any(1)
            total = total + (losses * has_other_targets).mean()
        return settings.neighbour_loss * total

    sharing = [partial(_data_sharing, pair)] if pair.coupling.shares_data else []
    return [length, entropy, own_board, simplicity, neighbours, *sharing]


def total_loss(batch: Batch, objectives: Sequence[Term]) -> Tensor:
    terms = [term for objective in objectives if (term := objective(batch)) is not None]
    losses = sum((term for term in terms if term.ndim), batch.losses)
    task = losses.mean() + batch.teacher.channel.surrogate_loss(batch.heard, losses, batch.items)
    return sum((term for term in terms if not term.ndim), task)


def own_objective(name: str) -> Term:
    objective = function("objectives", name, Objective)

    def checked(batch: Batch) -> Tensor:
        term = objective(batch)
        if not isinstance(term, Tensor) or term.shape not in ((), batch.losses.shape):
            raise SignalryError(
                f"the objective {name} returned {getattr(term, 'shape', term)!r:.60}; it should "
                "return a tensor with one number, or with one for each game"
            )
        return term

    return checked


def _data_sharing(pair: Pair, batch: Batch) -> Tensor:
    """Each agent learns the other role from the games that it won, on its own board."""
    other = 1 - pair.teachers.index(batch.teacher)
    sent, heard = batch.speech.messages, batch.listening.messages
    said = replace(sent, vectors=sent.vectors.detach()).cut(heard.lengths)
    speaker, listener = ((replace(b, features=None), t) for b, t in (batch.speaker, batch.listener))
    listening = listen(batch.game, pair.students[other], *speaker, said, batch.rng).losses
    fit = pair.teachers[other].log_probability(*listener, heard, batch.rng)
    # Both are whole actions' log-probabilities, on the scale of the game's own loss.
    judgements = batch.listener[1].shape[1] if batch.game.many_picks else 1
    return ((batch.listening.accuracy == 1) * (listening - fit / judgements)).mean()
