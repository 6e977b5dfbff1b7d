from dataclasses import dataclass

import pytest
import torch

import signalry
from signalry.core import merge
from signalry.experiments.runs.build import build_run
from signalry.experiments.runs.config import RunConfig
from support import SMALL_PAPER, TINY, TINY_PLAIN

QUICK = {
    "recipe": "fast",
    "steps": 80,
    "device": "cpu",
    "training": {"batch": 64, "pool": 2},
    "evaluation": {"validation_games": 20, "test_games": 300, "messages": 300, "pool": 3},
}


def learner_for(settings):
    return build_run(RunConfig.resolve(None, settings)).learner()


def test_agents_learn_both_colour_and_shape(trained):
    results = trained.results
    assert results.accuracy.seen > 0.9
    assert results.accuracy.unseen > 0.78
    assert results.accuracy_by_type["shape"].seen > 0.9
    assert results.ami > 0.3
    assert min(results.topsim.values()) > 0.03


def test_agents_play_on_the_authors_images(trained, real_data):
    results = trained.evaluate(data=real_data / "shapeworld")
    assert results.games == 300
    assert results.accuracy.all > 0.85


def test_a_concept_pair_can_play_the_ref_game(trained):
    results = trained.evaluate(game="ref", test_games=300, messages=300)
    assert list(results.accuracy_by_type) == ["colour and shape"]
    assert results.accuracy.all > 0.75


@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({"game": "ref"}, 0.85),
        ({"game": "ref", "forced_choice": True}, 0.5),
        ({"game": "setref", "set_size": 3, "new_images": 0.4}, 0.7),
        ({"channel": {"kind": "reinforce"}}, 0.58),
        ({"channel": {"kind": "continuous"}}, 0.7),
        ({"recipe": "plain", "steps": 50}, 0.56),
    ],
)
def test_each_variant_learns(settings, least):
    """On new pictures. Chance is 0.5, or 0.09 for a forced choice."""
    parts = build_run(config := RunConfig.resolve(None, merge(QUICK, settings)))
    learner = parts.learner()
    for number in range(config.steps):
        learner.step(number)
    assert torch.cat([one.accuracy for one in parts.evaluator().play(range(300))]).mean() > least


def test_without_a_channel_the_student_guesses_and_language_is_undefined(tmp_path):
    results = signalry.train(tmp_path, **QUICK | {"steps": 25}, channel={"kind": "none"}).results
    assert results.accuracy.all == pytest.approx(0.5, abs=0.04)
    assert (results.entropy, results.ami, results.topsim["edit"]) == (None, None, None)
    assert "sends no symbols" in results.undefined["topsim.edit"]


def test_the_papers_encoder_learns():
    changes = {
        "game": "ref",
        "set_size": 1,
        "steps": 40,
        "agents": {"encoder": "conv4"},
        "training": {"batch": 12, "pool": 0, "learning_rate": 3e-4},
        "channel": {"kind": "continuous"},
    }
    learner = learner_for(merge(TINY, changes))
    accuracies = torch.stack([learner.step(number)[1] for number in range(40)])
    assert accuracies[-15:].mean() > 0.6


@pytest.mark.parametrize("recipe", [TINY, SMALL_PAPER], ids=["fast", "paper"])
@pytest.mark.parametrize("kind", ["gumbel", "reinforce"])
def test_the_students_loss_alone_reaches_every_weight(recipe, kind):
    changes = {"channel": {"kind": kind}, "training": {"teacher_loss": 0}, "precision": "bfloat16"}
    learner = learner_for(merge(recipe, changes))
    learner.step(0)
    assert all(weight.grad.any() for weight in learner.pair.teacher.encoder.parameters())
    assert all(weight.grad.isfinite().all() for weight in learner.pair.parameters())


NAMING = merge(
    TINY,
    {"world": "attributes", "game": "reconstruction", "frequencies": "zipf"},
    {"agents": {"teacher": "lstm", "student": "transformer"}},
    {"channel": {"length": 2, "baseline": "running"}},
)


@pytest.mark.parametrize(
    "recipe", [TINY, TINY_PLAIN, SMALL_PAPER, NAMING], ids=["fast", "plain", "paper", "naming"]
)
@pytest.mark.parametrize("kind", ["gumbel", "reinforce"])
def test_a_step_never_needs_a_value_on_the_host(monkeypatch, recipe, kind):
    """Meta tensors have no values, so what would make a GPU wait fails on them.

    So does mixing in a tensor that was left on the CPU.
    """
    meta = torch.device("meta")

    class MetaStream(torch.Generator):
        device = meta

    @dataclass
    class MetaMachine:
        device = meta
        onednn: bool = False

        def autocast(self):
            return torch.autocast("cpu", enabled=False)

    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _, **options: autocast("cpu", **options))
    monkeypatch.setattr("signalry.core.device.Machine.choose", lambda *_, **__: MetaMachine())
    monkeypatch.setattr("signalry.learning.end_to_end.stream", lambda *_: MetaStream())
    monkeypatch.setattr("signalry.learning.optimiser.adam", lambda *_, **__: None)  # no meta kernel
    learner = learner_for(merge(recipe, {"channel": {"kind": kind}, "training": {"passes": 1}}))
    assert learner.step(0).device == meta
