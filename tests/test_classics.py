"""The shipped sweeps of Chaabouni et al. (2020), Li & Bowling and Ren et al."""

import pytest

from signalry.experiments.runs.build import build_run
from signalry.experiments.sweeps.plan import make_plan


@pytest.mark.parametrize("size", ["", "-published"])
@pytest.mark.parametrize(
    ("name", "kinds", "held_out", "board"),
    [
        ("compositionality", 100, 10, 20),
        ("ease-of-teaching", 32, 0, 5),
        ("iterated-learning", 64, 8, 15),
    ],
)
def test_a_sweep_has_its_papers_world_and_takes_a_step(
    tmp_path, size, name, kinds, held_out, board
):
    cells = make_plan(name + size, tmp_path, [0], {"training.batch": 64}).cells
    cell = [one for one in cells if one.config.kinds == kinds][-1]
    parts = build_run(cell.config)
    assert sum(not concept.seen for concept in parts.dataset.concepts) == held_out
    assert next(parts.evaluator().play(range(1))).picks.places.shape == (1, board)
    assert parts.learner().step(0).isfinite().all()
    assert all(weight.grad is not None for weight in parts.agent.pair.parameters())
    if cell.student:  # who must not stop early, or speeds could not be compared
        assert cell.student.config.evaluation.stop_at is None
