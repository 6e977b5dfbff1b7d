"""Code that watches training, and may log, stop it or replace an agent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import isfinite

from torch import nn

from signalry.core import SignalryError
from signalry.core.code import Configurable, function


@dataclass
class State:
    """Training so far. A run counts steps, and a study rounds."""

    done: int
    total: int
    history: list[dict[str, float]]
    """Metrics by their dotted names: a row for each validation of a run, or round of a study."""
    figures: dict[str, float] | None = None
    """The last row, if it is new since the last call."""
    teachers: Sequence[nn.Module] = ()
    students: Sequence[nn.Module] = ()
    """A run's agents. The first of each is the one that is validated."""
    # The rest is not for users.
    resetting: Callable[[nn.Module], None] | None = None
    logged: dict[str, float] = field(default_factory=dict)
    stopped: bool = False

    def log(self, name: str, value: float) -> None:
        """Records a number with this round's metrics, or in the run's next row of history."""
        if isfinite(value := float(value)):  # JSON has no NaN
            self.logged[str(name)] = value

    def stop(self) -> None:
        """Ends training here. A run is then tested as usual."""
        self.stopped = True

    def reset(self, agent: nn.Module) -> None:
        """Gives one of `teachers` or `students` new random weights and a new optimiser state."""
        if not self.resetting or agent not in (*self.teachers, *self.students):
            raise SignalryError("reset takes one of a run's state.teachers or state.students")
        self.resetting(agent)


class Callback(Configurable):
    """From Python, a plain function of a `State` will do as well."""

    def __call__(self, state: State) -> None:
        """Called after each step of a run, and after each round of a study."""
        raise SignalryError(f"{type(self).__name__} should define __call__(state)")


def own_callbacks(names: Sequence[str]) -> list[Callable[[State], object]]:
    return [function("callbacks", name, Callback) for name in names]
