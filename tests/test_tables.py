from itertools import product
from pathlib import Path

import numpy as np
import pytest

from signalry.core import SignalryError
from signalry.custom import Item
from signalry.worlds.concepts import rules
from signalry.worlds.shapeworld import concepts as shapeworld
from signalry.worlds.split import SplitPlan
from signalry.worlds.table import ItemTable
from signalry.worlds.world import dataset_of
from stocks import write_images
from support import CPU, rng

SHAPES = [Item(f"{c} {s}", {"colour": c, "shape": s}) for c, s in shapeworld.KINDS]
PLAIN = "name,size,legs,features\nant,small,6,0.5 1\ncow,big,4,-2 1e3\nfly,small,6,0 0.25\n"


def opened(items, ref=False):
    return dataset_of(items, None, SplitPlan(single_objects=ref), "items")


def read(tmp_path, text):
    (tmp_path / "items.csv").write_bytes(text.encode())
    dataset = opened(ItemTable(tmp_path / "items.csv").items())
    return list(dataset.names), dataset.vectors.tolist(), dataset.concepts


def shapeworld_number(concept):
    words = [word.rpartition("=")[2] for word in concept.name.split()]
    return shapeworld.NUMBERS[" ".join(words)]


def test_shapeworlds_objects_as_a_table_give_its_concepts_and_distances():
    dataset = opened(SHAPES)
    numbers = list(map(shapeworld_number, dataset.concepts))
    assert sorted(numbers) == list(range(312))
    rows = [row for row, concept in enumerate(dataset.concepts) if not concept.seen]
    theirs = shapeworld.hausdorff_distances()[np.ix_(*[np.array(numbers)[rows]] * 2)]
    assert len(rows) == 63
    assert np.array_equal(2 * dataset.distances()["hausdorff"][np.ix_(rows, rows)], theirs)


def test_boards_follow_the_concept_with_shapeworlds_hard_sampling():
    dataset = opened(SHAPES)
    sampler = dataset._scheme.sampler("train", CPU)
    concepts, *sides = sampler(range(40), 20_000, 20_000, rng())
    kinds = np.array([shapeworld.KINDS.index(tuple(name.split())) for name in dataset.names])
    for game, number in enumerate(concepts):
        assert dataset.concepts[number].seen
        formula = shapeworld.FORMULAS[shapeworld_number(dataset.concepts[number])]
        for side, targets in zip(sides, (True, False), strict=True):
            shares = np.bincount(kinds[side[game]], minlength=30) / 20_000
            assert shares == pytest.approx(formula.kind_weights(targets=targets), abs=0.015)
            assert not shares[formula.extension != targets].any()


def test_training_meets_no_tested_item_and_no_hidden_object():
    items = [Item(f"{one.name} {n}", one.attributes) for one in SHAPES for n in range(5)]
    dataset = opened(items, ref=True)
    met = {}
    for stage in ("train", "test"):
        sampler = dataset._scheme.sampler(stage, CPU, hide=stage == "train")
        _, targets, distractors = sampler(range(600), 1, 9, rng())
        met[stage] = {dataset.names[n] for side in (targets, distractors) for n in side.flatten()}
    assert (len(met["train"]), len(met["test"])) == (24 * 4, 24 + 6 * 5)
    assert not met["train"] & met["test"]


def test_of_too_many_compounds_a_fixed_sample_is_kept(monkeypatch):
    monkeypatch.setattr(rules, "MAX_COMPOUNDS", 50)
    rows = product("abc", repeat=4)
    items = [Item("".join(row), dict(zip("wxyz", row, strict=True))) for row in rows]
    concepts = opened(items).concepts
    assert sum(len(concept.parts) == 2 for concept in concepts) == 50
    assert concepts == opened(reversed(items)).concepts


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffAnimals;;;\r\n\r\nName;Legs;Size ;Features\r\nfly;6,0;Small;0 0,25\r\n;;;\r\n"
        "ant;\uff16;small.;0,5 1\r\ncow;4;BIG;-2 1000\r\n",
        'id,item,size,legs,# note,features\n1,ant,small,6,,"[0.5, 1]"\n2,cow,big,4,moo,"-2,1000"\n'
        "3,fly,small,6,,0;0.25\n",
        "name\tfeature 10\tfeature 2\tsize\tlegs\nant\t1\t0,5\tsmall\t6\ncow\t1E+03\t-2\tbig\t4\n"
        "fly\t.25\t0\tsmall\t6\n",
    ],
)
def test_a_table_is_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, PLAIN)


@pytest.mark.parametrize(
    "text",
    [
        "Ants, and cows\n\nSize;Mass\nsmall;0,5\nbig;1,5\nsmall;1,5\n",
        "Animals,,\n,size,mass\n0,small,0.5\n1,big,1.5\n2,small,1.5\n",
    ],
)
def test_items_need_no_names(tmp_path, text):
    plain = read(tmp_path, "size,mass\nsmall,0.5\nbig,1.5\nsmall,1.5\n")
    assert plain[:2] == (["item 1", "item 2", "item 3"], [[1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]])
    assert read(tmp_path, text) == plain


def test_a_users_own_concepts_may_rest_on_measurements():
    items = [Item(f"{n}", {"mass": n / 7}, features=[n]) for n in range(200)]
    tests = {
        "light": lambda i: i.attributes["mass"] < 5,
        "heavy": lambda i: i.attributes["mass"] > 9,
    }
    dataset = dataset_of(items, tests, SplitPlan(), "items")
    concepts, targets, _ = dataset._scheme.sampler("test", CPU)(range(6), 9, 9, rng())
    for concept, own in zip(concepts, targets, strict=True):
        assert all(tests[dataset.concepts[concept].name](items[int(dataset.names[n])]) for n in own)


@pytest.mark.parametrize("column", ["image", "Image Path", "filename"])
def test_agents_get_attributes_only_where_there_is_nothing_else(tmp_path, column):
    assert read(tmp_path, PLAIN)[1] == [[0.5, 1], [-2, 1000], [0, 0.25]]
    assert read(tmp_path, "name,size\nant,small\ncow,big\n")[1] == [[0, 1], [1, 0]]
    write_images(tmp_path / "images", 2, 0)
    (tmp_path / "items.csv").write_text(f"{column},size\nimages\\0.png,small\nimages/1.png,big\n")
    dataset = opened(ItemTable(tmp_path / "items.csv").items())
    assert dataset.vectors is None
    assert {path.relative_to(tmp_path) for path in dataset.image_sources} == {
        Path("images/0.png"),
        Path("images/1.png"),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("size\nbig\nsmall\n", "two columns or more"),
        ("odd,f0\n" + "".join(f"{n % 2},0.{n}1\n" for n in range(11)), "same 'f0'.*feature_1"),
        ("name,size\n", "from 2 to"),
        (PLAIN.replace("big", ""), "line 3: size is empty"),
        (PLAIN.replace("big", "NA"), "line 3: size is 'NA', which marks a missing value"),
        (PLAIN.replace(",4,", ",NaN,"), "line 3: legs is 'NaN'"),
        (PLAIN.replace(",4,", ",#DIV/0!,"), "line 3: legs is '#DIV/0!'"),
        (PLAIN.replace("fly", "ant"), "two items are named 'ant'"),
        (PLAIN.replace("1e3", "x"), "line 3.*'x'"),
        (PLAIN.replace("1e3", "nan"), "'cow'.*finite"),
        (PLAIN.replace("1e3", "1 2"), "'cow': it has 3, and 'ant' 2"),
        ("name;size;feature_1\na;big;1,200\nb;small;1\n", "line 2.*1,200"),
        ("name,size\nant,small\nfly,small\n", "no attribute that varies"),
        ("name,size,image\nant,small,ant.png\n", "line 2: there is no image .*ant.png"),
        ("name,mass\n" + "".join(f"n{n},{n}\n" for n in range(101)), "'mass' has 101 values"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, cause):
    with pytest.raises(SignalryError, match=cause):
        read(tmp_path, text)
