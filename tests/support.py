"""Small settings and inputs that several test files use."""

from contextlib import contextmanager

import pytest
import torch

from signalry.core import flatten, merge
from signalry.core.random import stream
from signalry.learning.end_to_end import Learner
from signalry.worlds.inputs.sources import InputSpec
from signalry.worlds.shapeworld.world import ShapeWorld
from signalry.worlds.split import SplitPlan

CPU = torch.device("cpu")
CANVAS = InputSpec(64)  # how encoders take ShapeWorld
TINY = {
    "recipe": "fast",
    "steps": 6,
    "device": "cpu",
    "training": {"batch": 8},
    "evaluation": {"validate_every": 2, "validation_games": 12, "test_games": 60, "messages": 90},
}
QUICK = TINY | {"world": "attributes", "values": 4}  # for tests that need no images
TINY_PLAIN = merge(TINY, {"recipe": "plain", "training": {"pool": 1}, "evaluation": {"pool": 0}})
SMALL_PAPER = merge(
    TINY,
    {
        "recipe": "paper",
        "set_size": 2,
        "agents": {"hidden": 16, "embedding": 8},
        "training": {"batch": 3, "passes": 2},
    },
)
TINY_STUDY = {
    "rounds": 2,
    "learning": {"epochs": 2, "least_updates": 2, "batch": 16},
    "sampling": {"candidates": 3, "max_tokens": 5},
    "schedule": {
        "seed_trials": 20,
        "validation_trials": 12,
        "first_round": 20,
        "growth": 10,
        "held_out_trials": 5,
        "probe_trials": 12,
    },
}


def rng(seed=0):
    return stream(CPU, seed)


def shape_dataset(seed=0, data=None, *, single_objects=False):
    return ShapeWorld(data).open_dataset(SplitPlan(seed, single_objects))


def training_sides(parts, games):
    """The teacher's inputs and targets, and the student's, in a batch of a run's games."""
    spec = parts.agent.spec
    deal = parts.game.batches(parts.dataset, "train", spec, pool=2).deal(range(games), rng())
    return [(side.boards.inputs(spec), side.targets) for side in (deal.speaker, deal.listener)]


def as_flags(settings):
    return [f"--set={key}={value}" for key, value in flatten(settings).items()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@contextmanager
def stopped_at_step_3():
    """Training inside this is interrupted, as by Ctrl-C, and must say so."""
    step = Learner.step

    def interrupted(learner, number):
        if number == 3:
            raise KeyboardInterrupt
        return step(learner, number)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learner, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            yield
