"""The recipe without priors, and the parts that make it quick."""

from collections import Counter
from itertools import compress

import numpy as np
import pytest
import torch
from PIL import Image

import signalry
from signalry.agents.emergent.roles import leave_one_out, per_place
from signalry.agents.encoders.networks import Conv3, Conv3Grid, Whitening
from signalry.core import flatten, merge
from signalry.experiments.runs.build import build_run
from signalry.experiments.runs.config import RunConfig
from signalry.games.boards import Inputs
from signalry.learning.optimiser import Optimiser
from signalry.worlds.inputs.pictures import Pictures
from stocks import write_folder
from support import TINY_PLAIN, rng


def test_it_is_the_same_in_every_world_but_for_the_papers_game():
    drawn, birds = (
        RunConfig.resolve(None, {"recipe": "plain", "world": world})
        for world in ("shapeworld", "birds")
    )
    game = {"world", "set_size", "channel.vocabulary", "channel.length", "evaluation.pool"}
    assert set(drawn.differences(birds)) == game
    assert not drawn.priors


@pytest.mark.parametrize("world", ["shapeworld", "attributes", "birds", "tangrams", "own:World"])
def test_the_default_agents_are_the_papers_kind_in_every_world(world):
    config = RunConfig.resolve(None, {"world": world})
    assert config.recipe == ("plain" if world == "shapeworld" else "features")
    assert (config.agents.teacher, config.agents.student) == ("gru", "gru")
    encoders = {"shapeworld": "conv3-grid", "attributes": "identity"}
    assert config.agents.encoder == encoders.get(world, "linear")
    assert (
        RunConfig.resolve(None, {"world": "birds", "recipe": "plain"}).agents.encoder
        == "conv3-grid"
    )


@pytest.mark.parametrize(("network", "sees"), [(Conv3, False), (Conv3Grid, True)])
def test_only_the_grid_tells_where_an_object_is(network, sees):
    patch = torch.rand(1, 3, 8, 8, generator=rng()).expand(2, -1, -1, -1)
    here, there = network().eval()(Pictures(patch, torch.tensor([[16, 16], [36, 40]]), 64))
    assert torch.allclose(here, there, atol=1e-6) != sees


def test_it_learns_textures_on_busy_backgrounds(tmp_path):
    """Classes are directions of stripes, in a patch of any colour anywhere on noise."""
    draws, grid = np.random.default_rng(0), np.mgrid[:24, :24]
    for number, angle in enumerate(np.arange(8) * np.pi / 8):
        (folder := tmp_path / "images" / str(number)).mkdir(parents=True)
        stripes = np.sin(0.9 * (np.cos(angle) * grid[0] + np.sin(angle) * grid[1])) > 0
        for image in range(30):
            pixels = draws.integers(0, 256, (16, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
            top, left = draws.integers(0, 40, 2)
            pixels[top : top + 24, left : left + 24] = stripes[..., None] * draws.integers(
                150, 256, 3
            )
            Image.fromarray(pixels).save(folder / f"{image}.png")
    sizes = {"validation_games": 20, "test_games": 200, "messages": 200}
    run = signalry.train(
        tmp_path / "run",
        recipe="plain",
        world="folder",
        data=tmp_path / "images",
        steps=45,
        training={"batch": 64, "pool": 2},
        set_size=2,
        evaluation=sizes,
    )
    assert run.results.accuracy.seen > 0.85


@pytest.mark.parametrize("images", [8, 9, 20])
def test_pooled_files_are_of_the_right_classes_and_new_to_the_student(tmp_path, images):
    settings = {"world": "folder", "data": write_folder(tmp_path, 40, images), "set_size": 2}
    parts = build_run(
        RunConfig.resolve(None, merge(TINY_PLAIN, settings, {"training": {"pool": 3}}))
    )
    batches, met = parts.learner().batches, Counter()
    for step in range(20):
        deal = batches.deal(range(64), rng(step))
        sides = [
            set(side.boards.numbers.flatten().tolist()) for side in (deal.speaker, deal.listener)
        ]
        assert not sides[0] & sides[1]
        assert len(deal.speaker.boards.sampled.pictures) == len(sides[0]) <= 20 * 3
        for side in (deal.speaker, deal.listener):
            for concept, board, targets in zip(
                deal.concepts(), side.boards.names, side.targets, strict=True
            ):
                assert [
                    parts.dataset.kind(name) == concept.name for name in board
                ] == targets.tolist()
                assert not parts.dataset.held_out & set(board)
                assert images < 20 or len(set(compress(board, targets))) == 2
                met[concept.name] += 1
    assert set(met) == {concept.name for concept in parts.dataset.concepts if concept.seen}


@pytest.mark.parametrize("game", ["ref", "concept"])
def test_pooled_tests_repeat_no_image_on_a_board_and_give_the_same_accuracy(trained, game):
    settings = {"game": game, "evaluation": {"pool": 3}}
    config = RunConfig.resolve(None, settings, RunConfig(**trained.config))
    parts = build_run(config)
    parts.agent.pair.load_state_dict(build_weights(trained))
    deal, _ = next(parts.evaluator().deals(range(600)))
    inputs = deal.listener.boards.sampled
    assert len(inputs.pictures) == len(inputs.index) == 600
    assert {len(set(row)) for row in inputs.index.tolist()} == {11 if game == "ref" else 20}
    pooled, fresh = (
        torch.cat([one.accuracy for one in parts.evaluator(pooled=way).play(range(3000))]).mean()
        for way in (True, False)
    )
    assert abs(pooled - fresh) < 0.015


def build_weights(run):
    teacher, student = run.load()
    return flatten({"teacher": dict(teacher.state_dict()), "student": dict(student.state_dict())})


def test_leave_one_out_equals_a_sum_over_the_other_images():
    torch.manual_seed(0)
    features, index = torch.randn(9, 4), torch.randint(0, 9, (30, 6))
    boards, targets = Inputs(features, index), index < 4
    places = per_place(features - features.mean(0), boards)
    weights = torch.where(targets, 1 / targets.sum(1, True), -1 / (~targets).sum(1, True))
    likeness = places @ places.mT * (index[:, :, None] != index[:, None])
    expected = (likeness * weights[:, None]).sum(2)
    torch.testing.assert_close(
        leave_one_out(features, boards, targets), expected - expected.mean(1, True)
    )


def test_whitening_decorrelates_in_training_and_after_it():
    torch.manual_seed(0)
    layer, mixing = Whitening(3), torch.tensor([[2.0, 1, 0], [0, 1, 1], [1, 0, 2]])
    for _ in range(60):
        trained = layer(torch.randn(4000, 3) @ mixing + 5)
    for white in (trained, layer.eval()(torch.randn(4000, 3) @ mixing + 5)):
        torch.testing.assert_close(white.T @ white / 4000, torch.eye(3), atol=0.1, rtol=0)
    assert layer.train()(torch.ones(1, 3)).isfinite().all()


@pytest.mark.parametrize("shape", [(5, 12), (12, 5)])
def test_muon_and_adam_equal_pytorchs(shape):
    torch.manual_seed(0)
    ours = [torch.zeros(shape, requires_grad=True), torch.ones(3, requires_grad=True)]
    theirs = [weight.detach().clone().requires_grad_() for weight in ours]
    optimiser = Optimiser(dict.fromkeys(ours, 0.04), 0.3, ours[:1], 2.0)
    muon = torch.optim.Muon(theirs[:1], 0.02, 0, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    adam = torch.optim.AdamW(theirs[1:], 0.01, weight_decay=0.3)
    for _ in range(4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        optimiser.update(0.25)
        muon.step()
        adam.step()
    assert (ours[0] - theirs[0]).norm() < 0.05 * theirs[0].norm()  # theirs is in bfloat16
    torch.testing.assert_close(ours[1], theirs[1])
