"""Users' own terms of a run's loss, and what they are given."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from signalry.agents.emergent.students import EmergentStudent
from signalry.agents.emergent.teachers import EmergentTeacher
from signalry.core import SignalryError
from signalry.core.code import Configurable, function


@dataclass(frozen=True)
class Batch:
    """One pass of training. Tensors carry gradients, and have a row for each game."""

    step: int
    """From 0."""
    ramp: float
    """Rises from 0 to 1 in mid-training. Scale penalties by it, or they silence the teacher."""
    teacher: EmergentTeacher
    student: EmergentStudent
    messages: Tensor
    """(games, length, symbols): one-hot, and zero after the end mark, which is symbol 0."""
    log_probability: Tensor
    """The teacher's, of each message."""
    entropy: Tensor
    """The teacher's mean entropy per symbol, in nats."""
    losses: Tensor
    """The student's, as `training.student_loss` defines them."""


class Objective(Configurable):
    """One term of the loss. From Python, a plain function of a `Batch` will do as well."""

    def __call__(self, batch: Batch) -> Tensor:
        """One number, or a cost for each game. REINFORCE trains the teacher on the latter too."""
        raise SignalryError(f"{type(self).__name__} should define __call__(batch)")


Term = Callable[[Batch], Tensor]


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
