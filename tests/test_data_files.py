import json
import shutil

import h5py
import numpy as np
import pytest
import torch

import signalry
from signalry import SignalryError
from signalry.games.builtin import SetGame
from signalry.worlds.batches import Size
from signalry.worlds.shapeworld.concepts import FORMULAS, held_out
from signalry.worlds.shapeworld.files import read_games
from support import CANVAS, TINY, rng, shape_dataset


@pytest.fixture(scope="module")
def arrays():
    """120 games in the authors' layout, with four targets and four distractors each."""
    sampler = shape_dataset(7).sampler("test", CANVAS)
    concepts, (examples,) = sampler.draw(range(120), [Size(4, 4)], rng())
    images = (255 * examples.pictures.whole()).round().byte().reshape(120, 8, 3, 64, 64)
    return {
        "imgs": np.ascontiguousarray(images.numpy()),
        "labels": np.repeat([[1] * 4 + [0] * 4], 120, 0).astype(np.uint8),
        "langs": np.array([FORMULAS[number].name for number in concepts], "S"),
    }


@pytest.fixture(scope="module")
def packed(tmp_path_factory, arrays):
    np.savez_compressed(path := tmp_path_factory.mktemp("packed") / "games.npz", **arrays)
    return path


@pytest.fixture
def folder(tmp_path, packed):
    (tmp_path / "data").mkdir()
    for stem in ("train", "val", "test", "test_same"):
        shutil.copy(packed, tmp_path / f"data/{stem}.npz")
    return tmp_path / "data"


def test_npz_and_hdf5_give_back_the_same_games(tmp_path, arrays):
    images = arrays["imgs"].copy()
    images[0, 0] = 0
    images[100, 1, 0, [30, 63], [0, 25]] = 9  # wider than any shape, and at the edge
    shouted = [f" {lang.decode().upper()}" for lang in arrays["langs"]]
    np.savez(tmp_path / "a.npz", imgs=images, labels=arrays["labels"] > 0, langs=shouted)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["imgs"], file["labels"] = images, arrays["labels"]
        file["langs"] = [lang.decode() for lang in arrays["langs"]]
    for name in ("a.npz", "a.hdf5"):
        games = read_games(tmp_path / name)
        assert np.array_equal(games.pictures.whole().reshape(images.shape), images)
        assert [FORMULAS[n].name.encode() for n in games.concepts] == list(arrays["langs"])
        assert games.labels.tolist() == (arrays["labels"] > 0).tolist()


def test_training_on_files_leaves_out_held_out_concepts(folder, arrays):
    batches = SetGame("concept", 2, 2).batches(shape_dataset(0, folder), "train", CANVAS)
    deal = batches.deal(range(2000), rng())
    in_file = {lang.decode() for lang in arrays["langs"]}
    assert in_file & held_out(0)
    assert {concept.name for concept in deal.concepts()} == in_file - held_out(0)
    together = torch.cat([deal.speaker.boards.numbers, deal.listener.boards.numbers], 1)
    assert (together.sort(1).values % 8 == torch.arange(8)).all()
    assert torch.equal(deal.listener.targets, deal.listener.boards.numbers % 8 < 4)


def test_each_test_game_is_played_once_under_the_runs_split(tmp_path, folder):
    run = signalry.train(tmp_path / "run", data=folder, set_size=2, **TINY)
    assert run.evaluate(data=folder).games == 240
    run.sample(240, tmp_path / "trials.jsonl")
    trials = [json.loads(line) for line in (tmp_path / "trials.jsonl").read_text().splitlines()]
    games = {trial["speaker_board"][0].rpartition("/")[0] for trial in trials}
    assert games == {f"{stem}/{row}" for stem in ("test", "test_same") for row in range(120)}
    unseen = held_out(0)
    assert all(trial["seen"] == (trial["concept"] not in unseen) for trial in trials)


@pytest.mark.parametrize("change", ["none", "first release", "training file damaged"])
def test_seen_means_trained_on(tmp_path, folder, arrays, change):
    other = shutil.copytree(folder, tmp_path / "other")
    np.savez(folder / "train.npz", **{name: array[:30] for name, array in arrays.items()})
    trained = {lang.decode() for lang in arrays["langs"][:30]} - held_out(0)
    run = signalry.train(tmp_path / "run", data=folder, set_size=2, **TINY)
    assert run.corpus.seen == [concept in trained for concept in run.corpus.concepts]
    if change == "first release":
        manifest = json.loads((run.path / "run.json").read_text())
        del manifest["held_out_items"]
        (run.path / "run.json").write_text(json.dumps(manifest | {"held_out": list(held_out(0))}))
        with pytest.warns(signalry.SignalryWarning, match="counted concepts as seen"):
            signalry.compare(run, run, test_games=2)
    elif change == "training file damaged":
        (folder / "train.npz").write_bytes(b"")
    run.sample(240, tmp_path / "trials.jsonl", data=other)
    trials = [json.loads(line) for line in (tmp_path / "trials.jsonl").read_text().splitlines()]
    assert {trial["concept"] for trial in trials if trial["seen"]} == trained


def test_too_few_images_fail_before_a_run_is_made(tmp_path, folder):
    with pytest.raises(SignalryError, match=r"needs 20 targets.*lower set_size"):
        signalry.train(tmp_path / "run", data=folder, **TINY)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("imgs", lambda a: a.transpose(0, 1, 3, 4, 2).copy(), "not uint8 .games, images, 3"),
        ("imgs", lambda a: a.astype(np.float16), "float16"),
        ("labels", lambda a: a[:5], "do not match"),
        ("labels", lambda a: a * 2, "must be 1 for targets"),
        ("langs", lambda a: a.astype(object), "pickled"),
        ("langs", lambda a: np.full(120, "pink"), r"langs\[0\] is 'pink'"),
        ("langs", None, "needs the arrays"),
    ],
)
def test_a_foreign_file_is_explained(tmp_path, arrays, name, change, complaint):
    others = {key: value for key, value in arrays.items() if key != name}
    np.savez(tmp_path / "x.npz", **others, **({name: change(arrays[name])} if change else {}))
    with pytest.raises(SignalryError, match=rf"x\.npz.*{complaint}"):
        read_games(tmp_path / "x.npz")


def test_a_cut_or_damaged_file_is_named(folder):
    whole = (folder / "test.npz").read_bytes()
    for suffix in ("npz", "hdf5"):
        for damaged in (b"", whole[:-100], whole[:5000] + bytes(50) + whole[5050:]):
            (folder / f"x.{suffix}").write_bytes(damaged)
            with pytest.raises(SignalryError, match=rf"cannot read .*x\.{suffix}"):
                read_games(folder / f"x.{suffix}")


def test_an_enormous_file_is_refused_from_its_header(tmp_path):
    with h5py.File(tmp_path / "x.hdf5", "w") as file:
        file.create_dataset("imgs", (10**7, 40, 3, 64, 64), "u1", chunks=True)
        file.create_dataset("labels", (10**7, 40), "u1", chunks=True)
        file.create_dataset("langs", (10**7,), "S30", chunks=True)
    with pytest.raises(SignalryError, match="over the limit"):
        read_games(tmp_path / "x.hdf5")
