"""One split serves a folder for good, and what it holds out chooses and teaches nothing."""

import json
import shutil
from itertools import product

import numpy as np
import pytest
from PIL import Image

import signalry
from released.own import MeanColour
from signalry.core import merge
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.runs import training
from signalry.experiments.runs.build import load_run
from signalry.experiments.runs.checkpoints import read_weights
from signalry.experiments.studies.build import load_study
from signalry.records.evaluation import Accuracy
from signalry.worlds.folder import Folder
from signalry.worlds.split import SplitPlan
from signalry.worlds.table import ItemTable
from support import TINY, TINY_STUDY

SMALL = {key: value for key, value in TINY.items() if key != "recipe"} | {"set_size": 2}


@pytest.fixture
def kinds(tmp_path):
    """A table of 60 kinds."""
    rows = map(",".join, product("abc", "defg", "hijkl"))
    (path := tmp_path / "kinds.csv").write_text("\n".join(["first,second,third", *rows]))
    return {"world": "table", "data": path, "game": "ref"}


@pytest.fixture
def doubled(tmp_path):
    """A folder in which every image is present twice, and one is in every class."""
    rng = np.random.default_rng(0)
    for label, number in product(range(8), range(15)):
        (folder := tmp_path / "photos" / f"class {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 255, (4, 4, 3), np.uint8)).save(folder / f"{number}.png")
        shutil.copy(folder / f"{number}.png", folder / f"copy of {number}.png")
        shutil.copy(tmp_path / "photos/class 0/0.png", folder / "everywhere.png")
    return tmp_path / "photos"


def manifest(run):
    return json.loads((run.path / "run.json").read_text())


def dataset_of(run):
    return load_run(folder := RunFolder(run.path), folder.config()).dataset


def test_the_default_share_is_the_same_whether_or_not_it_is_given(tmp_path, kinds):
    unset = signalry.train(tmp_path / "unset", **SMALL, **kinds)
    given = signalry.train(tmp_path / "given", **SMALL, **kinds, held_out=0.2)
    assert len(manifest(unset)["held_out"]) == 12
    assert manifest(unset)["held_out"] == manifest(given)["held_out"]
    assert unset.results == given.results


def test_training_play_and_a_study_hold_out_the_same_kinds(tmp_path, kinds):
    run = signalry.train(tmp_path / "run", **SMALL, **kinds, split_seed=4)
    dataset = dataset_of(run)
    formulas = dict(zip(dataset.names, dataset.attributes.formulas(), strict=True))
    assert sorted(formulas[name] for name in dataset.held_out) == manifest(run)["held_out"]
    trials = signalry.play(run, run, trials=60)
    for trial in trials:
        assert trial.seen != (trial.speaker_board[trial.speaker_targets[0]] in dataset.held_out)
    other = signalry.train(tmp_path / "other", **SMALL, **kinds, split_seed=4, held_out=0.5)
    assert {trial.seen for trial in signalry.play(run, other, trials=6)} == {None}
    study = signalry.learn(
        tmp_path / "study", **TINY_STUDY | {"rounds": 1, "systems": ["full"]}, **kinds, split_seed=4
    )
    folder = StudyFolder(study.path)
    assert load_study(folder, folder.config()).dataset.held_out == dataset.held_out


@pytest.mark.parametrize("game", ["ref", "concept"])
def test_a_split_is_read_back_and_not_drawn_again(tmp_path, kinds, game, monkeypatch):
    run = signalry.train(tmp_path / "run", **SMALL, **kinds | {"game": game})
    monkeypatch.setattr("signalry.worlds.split.hashed_order", lambda names, _: list(names))
    assert sorted(dataset_of(run).split.concepts) == manifest(run)["held_out"]
    assert run.evaluate(device="cpu") == run.results


@pytest.mark.parametrize(("trained", "played"), [("ref", "concept"), ("concept", "ref")])
def test_in_another_game_nothing_trained_on_counts_as_unseen(tmp_path, trained, played):
    run = signalry.train(tmp_path / "run", **SMALL, world="attributes", values=5, game=trained)
    run.sample(240, tmp_path / "games.jsonl", game=played, device="cpu")
    games = map(json.loads, (tmp_path / "games.jsonl").read_text().splitlines())
    unseen = {game["concept"] for game in games if not game["seen"]}
    assert unseen
    assert unseen <= set(manifest(run)["held_out"])


@pytest.mark.parametrize("world", ["shapeworld", "table"])
def test_a_run_from_another_keeps_its_split(tmp_path, kinds, world):
    given = kinds if world == "table" else {"recipe": "fast"}
    parent = signalry.train(tmp_path / "parent", **SMALL, **given)
    with pytest.warns(signalry.SignalryWarning, match="split_seed has no effect: a run keeps"):
        child = signalry.train(tmp_path / "child", init=parent.path, steps=2, split_seed=7)
    assert child.config["split_seed"] == parent.config["split_seed"]
    assert dataset_of(child).split == dataset_of(parent).split


def test_a_run_from_another_keeps_its_split_on_moved_data(tmp_path, kinds):
    parent = signalry.train(tmp_path / "parent", **SMALL, **kinds)
    moved = shutil.copy(kinds["data"], tmp_path / "moved.csv")
    child = signalry.train(tmp_path / "child", init=parent.path, data=moved, split_seed=7)
    assert dataset_of(child).split == dataset_of(parent).split


def test_a_sweep_from_a_run_keeps_its_split(tmp_path, kinds):
    parent = signalry.train(tmp_path / "parent", **SMALL, **kinds)
    (file := tmp_path / "more.toml").write_text("seeds = [1, 2]\n[settings]\ninit = 'parent'")
    for run in signalry.sweep(file, tmp_path / "out", workers=1).runs:
        child = signalry.Run(tmp_path / "out" / run.path)
        assert manifest(child)["held_out"] == manifest(parent)["held_out"]


@pytest.mark.parametrize("world", ["folder", "table"])
@pytest.mark.parametrize("of_concepts", [True, False])
def test_equal_files_stay_on_one_side(doubled, world, of_concepts):
    rows = (f"{p.relative_to(doubled)},{p.parent.name}" for p in doubled.glob("*/*.png"))
    (doubled / "items.csv").write_text("\n".join(["image,kind", *rows]))
    opened = Folder(doubled) if world == "folder" else ItemTable(doubled / "items.csv")
    for seed in range(3):
        dataset = opened.open_dataset(SplitPlan(seed, True, 2, of_concepts))
        trained, tested = (
            {(doubled / name).read_bytes() for name in dataset.part(held_out=side)}
            for side in (False, True)
        )
        assert trained
        assert tested
        assert not trained & tested


def test_a_larger_board_never_reaches_into_the_trained_images(tmp_path, doubled):
    own = {"world": "folder", "data": doubled, "agents": {"encoder": MeanColour}}
    run = signalry.train(tmp_path / "run", **SMALL, **own)
    assert sorted(dataset_of(run).held_out) == manifest(run)["held_out_items"]
    with pytest.raises(signalry.SignalryError, match="these boards need 20; lower set_size"):
        signalry.play(run, run, board=20, trials=5)


@pytest.mark.parametrize(
    ("recipe", "step", "rule"), [("plain", 2, "seen"), ("paper", 4, "seen and unseen")]
)
def test_only_the_papers_recipe_lets_unseen_concepts_choose(
    tmp_path, monkeypatch, cli, recipe, step, rule
):
    figures, evaluate = iter([(0.9, 0.1), (0.8, 0.9), (0.7, 0.5)]), training.evaluate

    def scripted(*arguments):
        result, corpus = evaluate(*arguments)
        seen, unseen = next(figures)
        result.accuracy = Accuracy(seen=seen, unseen=unseen, all=None)
        return result, corpus

    monkeypatch.setattr(training, "evaluate", scripted)
    small = merge(SMALL, {"agents": {"hidden": 8, "embedding": 4}})
    run = signalry.train(tmp_path / "run", **small, recipe=recipe, world="attributes")
    folder = RunFolder(run.path)
    assert read_weights(folder.checkpoint("best"), folder.config())[1] == step
    assert json.loads((run.path / "results.json").read_text())["chosen_by"] == rule
    assert ("helped to choose" in cli("eval", run.path)[1]) == (recipe == "paper")


def test_a_sweep_trains_again_when_its_data_changes(tmp_path, kinds, doubled):
    def folders(data, world="table"):
        (file := doubled / "grid.toml").write_text("seeds = [0]")
        planned = signalry.sweep(file, doubled / "out", dry_run=True, world=world, data=data)
        return planned.runs[0].path

    table = doubled / "items.csv"
    table.write_text("image,kind\nclass 0/1.png,a\nclass 1/1.png,b\n")
    before = folders(kinds["data"]), folders(table), folders(doubled, "folder")
    (doubled / "out").mkdir()
    (doubled / "out/grid.sweep.csv").write_text("its own table")
    assert before == (folders(kinds["data"]), folders(table), folders(doubled, "folder"))
    kinds["data"].write_text(kinds["data"].read_text().replace("a,d,h", "z,d,h"))
    shutil.copy(doubled / "class 0/2.png", doubled / "class 0/1.png")
    after = folders(kinds["data"]), folders(table), folders(doubled, "folder")
    assert set(before).isdisjoint(after)


def test_a_tables_rows_may_move_without_changing_what_is_unseen(tmp_path, kinds):
    run = signalry.train(tmp_path / "run", **SMALL, **kinds)
    header, *rows = kinds["data"].read_text().splitlines()
    kinds["data"].write_text("\n".join([header, *reversed(rows)]))
    dataset = dataset_of(run)
    formulas = dict(zip(dataset.names, dataset.attributes.formulas(), strict=True))
    unseen = sorted(concept.name for concept in dataset.concepts if not concept.seen)
    assert unseen == sorted(map(formulas.get, dataset.held_out)) == manifest(run)["held_out"]


def test_a_split_outlives_a_run_of_another_game_and_lists_nothing_that_it_trains_on(tmp_path):
    first = signalry.train(tmp_path / "a", **SMALL, world="attributes", values=5)
    second = signalry.train(tmp_path / "b", init=first.path, game="ref")
    third = signalry.train(tmp_path / "c", init=second.path, game="concept")
    assert manifest(second)["held_out_items"]
    assert not manifest(third)["held_out_items"]  # each kind's one item is now trained on
    assert manifest(third)["held_out"] == manifest(first)["held_out"]


class Pick(signalry.custom.Game):
    def deal(self, items, rng):
        board = [items[number] for number in rng.choice(len(items), 3, replace=False)]
        return self.lay_out(rng, board, board[:1])


def test_a_game_that_finds_nothing_held_out_has_no_unseen_figure(tmp_path):
    run = signalry.train(tmp_path / "run", **SMALL, world="attributes", values=5)
    result = run.evaluate(game=Pick)
    assert result.accuracy.unseen is None
    assert result.accuracy.seen == result.accuracy.all


def test_a_sweep_takes_no_earlier_run_whose_seed_gave_another_split(tmp_path):
    (file := tmp_path / "grid.toml").write_text("seeds = [0]")
    given = SMALL | {"world": "attributes", "game": "ref"}
    run = signalry.train(tmp_path / "out/runs/earlier", **given)

    def reused():
        return signalry.sweep(file, tmp_path / "out", dry_run=True, **given).runs[0].status

    assert reused() == "finished"
    stored = {key: value for key, value in manifest(run).items() if key != "held_out_items"}
    (run.path / "run.json").write_text(json.dumps(stored))
    assert reused() == "unfinished"
