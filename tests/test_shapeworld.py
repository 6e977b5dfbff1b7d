import colorsys
import gzip
import json
from collections import Counter

import numpy as np
import pytest
import torch

from signalry.worlds.batches import Size
from signalry.worlds.inputs.pictures import Pictures, cut
from signalry.worlds.shapeworld.concepts import (
    COLOURS,
    FORMULAS,
    KINDS,
    SHAPES,
    edit_distances,
    hausdorff_distances,
    held_out,
)
from signalry.worlds.shapeworld.renderer import Renderer
from support import CANVAS, CPU, rng, shape_dataset

NUMBER = {formula.name: number for number, formula in enumerate(FORMULAS)}


@pytest.fixture(scope="module")
def drawn():
    kinds = torch.arange(6000) % len(KINDS)
    return kinds, Renderer(CPU).draw(kinds, rng())


def areas(images):
    brightness = np.asarray(images).max(1)
    return brightness.sum((1, 2)) / brightness.max((1, 2))


def test_there_are_312_concepts_of_eight_types():
    assert Counter(formula.type for formula in FORMULAS) == {
        "colour": 12,
        "shape": 10,
        "colour and shape": 120,
        "colour or shape": 120,
        "colour and colour": 15,
        "colour or colour": 15,
        "shape and shape": 10,
        "shape or shape": 10,
    }


def test_concepts_are_the_authors(real_data):
    theirs = json.loads((real_data / "shapeworld/concepts.json").read_text())
    names = np.array([" ".join(kind) for kind in KINDS])
    assert {formula.name: sorted(names[formula.extension]) for formula in FORMULAS} == theirs


@pytest.mark.parametrize("seed", range(5))
def test_a_split_holds_out_a_fifth_of_each_type(seed):
    unseen = [FORMULAS[NUMBER[name]] for name in held_out(seed)]
    assert sorted(Counter(f.type for f in unseen).values()) == [2, 2, 2, 3, 3, 3, 24, 24]
    assert sum(formula.names_one_kind for formula in unseen) == 6
    assert held_out(seed) != held_out(seed + 1)


def test_a_seeds_split_is_the_one_that_published_figures_rest_on():
    assert sorted(name for name in held_out(0) if " and " not in name and " or " not in name) == [
        "not blue",
        "not circle",
        "not green",
        "not rectangle",
        "white",
    ]


def test_hard_sampling_gives_each_case_a_third():
    def share(name, targets, kinds):
        weights = FORMULAS[NUMBER[name]].kind_weights(targets=targets)
        return sum(weight for weight, kind in zip(weights, KINDS, strict=True) if kinds(*kind))

    third = pytest.approx(1 / 3)
    assert share("red or circle", True, lambda c, s: (c, s) == ("red", "circle")) == third
    assert share("red and circle", False, lambda c, s: c == "red") == third
    assert share("red and circle", False, lambda c, s: s == "circle") == third
    assert share("red or blue", True, lambda c, s: c == "red") == pytest.approx(1 / 2)
    assert share("red or circle", False, lambda c, s: c == "blue") == pytest.approx(1 / 5)


def test_distances_between_concepts():
    red, both, blue = NUMBER["red"], NUMBER["red and circle"], NUMBER["blue and square"]
    assert edit_distances()[red, [red, both]].tolist() == [0, 1]
    assert edit_distances()[both, blue] == pytest.approx(2 / 3)
    assert hausdorff_distances()[both, [both, red, blue]].tolist() == [0, 2, 4]


@pytest.mark.parametrize("single", [False, True])
def test_training_never_draws_a_held_out_concept(single):
    dataset = shape_dataset(3, single_objects=single)
    numbers, _ = dataset.sampler("train", CANVAS).draw(range(40_000), [], rng())
    concepts = [dataset.concepts[number] for number in numbers.tolist()]
    assert all(concept.seen for concept in concepts)
    assert len(set(concepts)) == (24 if single else 249)
    types = list(Counter(concept.type for concept in concepts).values())
    assert max(types) < 1.1 * min(types)


@pytest.mark.parametrize(("hide", "kinds"), [(False, 30), (True, 24)])
def test_held_out_objects_can_be_kept_off_ref_boards(hide, kinds):
    sampler = shape_dataset(3, single_objects=True).sampler("train", CANVAS, hide_held_out=hide)
    _, (examples,) = sampler.draw(range(200), [Size(1, 10)], rng())
    assert len(examples.items.unique()) == kinds


def test_tests_have_five_seen_to_one_unseen_and_no_image_twice():
    dataset = shape_dataset()
    sampler = dataset.sampler("test", CANVAS)
    numbers, (examples,) = sampler.draw(range(60), [Size(10, 10)], rng())
    assert sum(dataset.concepts[number].seen for number in numbers) == 50
    assert len(torch.cat([examples.targets, examples.distractors]).unique()) == 1200


def test_the_seed_decides_the_images(drawn):
    kinds, pictures = drawn
    assert torch.equal(Renderer(CPU).draw(kinds, rng()).patches, pictures.patches)
    assert not torch.equal(Renderer(CPU).draw(kinds, rng(1)).patches, pictures.patches)


def test_circles_have_radii_from_2_to_7_and_centres_from_8_to_47(drawn):
    kinds, pictures = drawn
    circles = kinds % len(SHAPES) == SHAPES.index("circle")
    images = Pictures(pictures.patches[circles], pictures.corners[circles], 64).whole()
    assert set(np.sqrt(areas(images) / np.pi).round()) == set(range(2, 8))
    rows = images.sum((1, 3))
    centres = rows @ (torch.arange(64) + 0.5) / rows.sum(1)
    assert set(centres.round().tolist()) == set(range(8, 48))


@pytest.mark.parametrize(
    ("colour", "hue", "saturation", "value"),
    [
        ("yellow", (1 / 6 - 0.02, 1 / 6 + 0.02), (0.7, 1), (0.7, 1)),
        ("green", (1 / 3 - 0.02, 1 / 3 + 0.02), (0.7, 1), (0.7, 1)),
        ("blue", (2 / 3 - 0.02, 2 / 3 + 0.02), (0.7, 1), (0.7, 1)),
        ("red", (0, 1), (0.7, 1), (0.7, 1)),
        ("white", None, (0, 0.2), (0.8, 1)),
        ("gray", None, (0, 0.2), (0.24, 0.64)),
    ],
)
def test_colour_jitter_spans_the_papers_ranges(drawn, colour, hue, saturation, value):
    kinds, pictures = drawn
    paints = pictures.patches[kinds // len(SHAPES) == COLOURS.index(colour)].amax((2, 3))
    hsv = np.array([colorsys.rgb_to_hsv(*paint) for paint in paints.tolist()])
    for column, span in zip(hsv.T, (hue, saturation, value), strict=True):
        assert span is None or (column.min(), column.max()) == pytest.approx(span, abs=0.005)


def test_shapes_are_as_large_as_the_authors(drawn, real_data):
    kinds, pictures = drawn
    with np.load(real_data / "shapeworld/train.npz") as file:
        theirs = areas(file["imgs"].reshape(-1, 3, 64, 64))
    games = json.loads(
        gzip.decompress((real_data / "shapeworld/train_worlds.json.gz").read_bytes())
    )
    shapes = np.array([image[0]["shape"] for game in games for image in game["imgs"]])
    for number, shape in enumerate(SHAPES):
        ours = areas(pictures.patches[kinds % len(SHAPES) == number])
        assert ours.mean() == pytest.approx(theirs[shapes == shape].mean(), rel=0.05)
        assert ours.std() == pytest.approx(theirs[shapes == shape].std(), rel=0.15)


def test_cutting_past_the_edge_gives_black():
    plane = torch.arange(1.0, 10).view(1, 3, 3)
    assert cut(plane, torch.tensor([[-2, 1]]), 3).tolist() == [[[0, 0, 0], [0, 0, 0], [2, 3, 0]]]


def test_joining_patches_of_two_sizes_keeps_the_images():
    small = Pictures(torch.rand(2, 3, 4, 4, generator=rng()), torch.tensor([[0, 1], [6, 6]]), 10)
    large = Pictures(torch.rand(1, 3, 7, 7, generator=rng()), torch.tensor([[3, 0]]), 10)
    joined = Pictures.joined([small, large]).whole()
    assert torch.equal(joined, torch.cat([small.whole(), large.whole()]))
    assert torch.equal(joined[1, :, 6:, 6:], small.patches[1])
