"""A fresh student for each of a sweep's runs, who learns from that run's frozen teacher."""

from itertools import pairwise
from typing import Any

from signalry.core import SignalryError, flatten, merge
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.config import RunConfig

_POINTS = 20  # on its learning curve
# With the run's own seed, it would be the run's first student again, with the same weights.
_SEED_OFFSET = 2**32
_SETTABLE = ("steps", "objectives", "agents.", "training.", "evaluation.")


def student_config(run: RunConfig, given: dict[str, Any]) -> RunConfig:
    """The run's settings, changed by a sweep's `[fresh_student]`. It still needs its `init`."""
    for key in flatten(given):
        if not key.startswith(_SETTABLE):
            raise SignalryError(
                f"fresh_student cannot set {key!r:.60}, since it plays the run's own game; it "
                "takes steps, objectives, and the tables agents, training and evaluation"
            )
    steps = given.get("steps", run.steps)
    every = max(1, steps // _POINTS) if isinstance(steps, int) else 1
    start = {
        "init": None,
        "freeze": "teacher",
        "seed": run.seed ^ _SEED_OFFSET,
        "training": {"new_student_every": 0, "new_teacher_every": 0},
        # The run has measured this language already.
        "evaluation": {"validate_every": every, "validation_games": 200, "messages": 1}
        | {"stop_at": None},
    }
    try:
        return RunConfig.resolve(None, merge(start, given), run)
    except SignalryError as error:
        raise SignalryError(f"fresh_student: {str(error).removeprefix('settings: ')}") from None


def learning_curve(student: RunFolder) -> dict[int, float]:
    """By step, its accuracy on the games that it has trained on since the step before."""
    return {row["step"]: row["training"]["accuracy"] for row in student.history()}


def student_figures(student: RunFolder) -> dict[str, float | None]:
    """Its speed is the area under its learning curve: its mean accuracy over all its training."""
    curve, results = learning_curve(student), student.results()
    area = sum((end - start) * curve[end] for start, end in pairwise([0, *curve]))
    return {
        "fresh_student.speed": area / max(curve),
        "fresh_student.accuracy": results.accuracy.seen,
    }
