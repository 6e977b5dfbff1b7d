import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import signalry
from signalry import custom
from signalry.analysis import acre
from signalry.core import SignalryError, merge
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.build import build_run
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.runs.testing import run_examples
from signalry.games.boards import Inputs
from signalry.live.run_host import RunHost
from signalry.worlds.folder import Folder
from signalry.worlds.inputs.pretrained import Backbone
from signalry.worlds.split import SplitPlan
from stocks import PIXELS, SMALL, write_backbone, write_birds, write_folder, write_images
from support import TINY, as_flags, contents, stopped_at_step_3

EXAMPLES = Path(__file__).parent.parent / "examples"
FEW = {"validation_games": 60, "test_games": 600, "messages": 600}


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNALRY_CACHE", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    """Settings for each way in which items reach agents."""
    root = tmp_path_factory.mktemp("worlds")
    small = SMALL | {"backbone": write_backbone(root / "model")}
    paper = {"recipe": "paper", "agents": {"hidden": 8, "embedding": 4}}
    return {
        "frozen": small | {"world": "folder", "data": write_folder(root / "folder")},
        "finetuned": small | paper | {"world": "birds", "data": write_birds(root / "cub")},
        "table": SMALL | {"config": EXAMPLES / "own_table.toml"},
        "code": SMALL | {"config": EXAMPLES / "own_code.toml"},
    }


@pytest.fixture(params=["frozen", "finetuned", "table", "code"])
def settings(request, worlds):
    return worlds[request.param]


def test_the_folder_example_learns(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["draw_flags.py", str(tmp_path / "flags")])
    runpy.run_path(EXAMPLES / "draw_flags.py")
    for path in tmp_path.glob("flags/*/[4-7].png"):  # the real backbone is slow
        path.unlink()
    example = {"config": EXAMPLES / "own_folder.toml", "data": tmp_path / "flags"}
    example |= {"set_size": 1, "steps": 60, "training": {"batch": 64}}
    results = signalry.train(tmp_path / "run", **example, evaluation=FEW).results
    assert results.accuracy.seen > 0.8
    assert "no attributes" in results.undefined["topsim.edit"]


def test_the_table_example_learns_and_can_be_probed(tmp_path, monkeypatch):
    monkeypatch.setattr(acre, "_POOL", 32)
    example = {"config": EXAMPLES / "own_table.toml", "steps": 170, "training": {"batch": 64}}
    run = signalry.train(tmp_path / "run", **example, evaluation=FEW | {"messages": 1800})
    assert run.results.accuracy.unseen > 0.75
    assert min(run.results.topsim.values()) > 0.05
    assert {"material=clay", "not form=cup", "or"} < {e.feature for e in run.lexicon().entries}
    assert signalry.analyze(run.path, resamples=0).ami == pytest.approx(run.results.ami)
    assert run.acre(steps=2).held_out.teacher > 0.75


def test_the_code_example_learns(tmp_path):
    run = signalry.train(
        tmp_path / "run", config=EXAMPLES / "own_code.toml", steps=80, evaluation=FEW
    )
    assert run.results.accuracy.unseen > 0.8


def test_a_resumed_run_equals_an_unbroken_one(settings, tmp_path):
    signalry.train(tmp_path / "whole", **settings)
    with stopped_at_step_3():
        signalry.train(tmp_path / "broken", **settings)
    signalry.train(tmp_path / "broken", resume=True)
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def test_a_run_plays_other_games_and_shows_its_boards(settings, tmp_path, cli):
    run = signalry.train(tmp_path / "run", **settings, game="ref", forced_choice=True)
    assert run.evaluate(device="cpu") == run.results
    assert run.evaluate(game="concept").game == "concept"
    run.sample(3, tmp_path / "games.jsonl", game="setref")
    trial = json.loads((tmp_path / "games.jsonl").read_text().splitlines()[0])
    assert sorted(trial["speaker_board"]) == sorted(trial["listener_board"])
    (example,) = run_examples(RunFolder(run.path), 1)
    assert np.shape(example.listener_pictures) == (3, 144, 144, 3)
    assert len({image.tobytes() for image in example.listener_pictures}) > 1
    status, out, _ = cli("lexicon", run.path, "--message", "1 2")
    assert (status, "Picked most" in out) == (0, True)
    host = RunHost(RunFolder(run.path))
    layout = host.deal(np.random.default_rng(0))
    assert len(host.pictures(layout, "listener")) == 3
    assert signalry.analyze(run.path, resamples=0).ami == pytest.approx(run.results.ami)
    status, _, errors = cli("acre", run.path)
    assert (status, "ACRe needs logical concepts" in errors) == (2, True)


def test_a_report_names_runs_by_their_worlds_and_shows_their_games(worlds, tiny, tmp_path):
    run = signalry.train(tmp_path / "folder", **worlds["frozen"])
    page = signalry.report([run, tiny], tmp_path / "report.html").read_text("utf-8")
    assert "Example games: concept, world=folder" in page
    assert page.count("black margins") == 1
    assert run.config["data"] not in page


def test_the_papers_recipe_trains_a_backbone_for_each_agent(worlds, tmp_path):
    run = signalry.train(tmp_path / "run", **worlds["finetuned"])
    saved = load_file(run.path / "last.safetensors")
    name, start = next(Backbone(run.config["backbone"]).named_parameters())
    teacher, student = (saved[f"model.{a}.encoder.network.{name}"] for a in ("teacher", "student"))
    assert 0 < (teacher - start).abs().max() < 0.01
    assert not torch.equal(teacher, student)


def test_images_encoded_once_under_test_are_encoded_anew_after_training(worlds):
    parts = build_run(RunConfig.resolve(None, worlds["finetuned"]))
    evaluator, student = parts.evaluator(), parts.agent.pair.student
    for step in range(2):
        stills = next(evaluator.play(range(3))).deal.listener.boards.sampled.pictures
        plain = student.encoder(stills.read(stills.numbers.tolist()))
        torch.testing.assert_close(
            student.see(Inputs(stills, torch.empty(0))).float(), plain, atol=0.02, rtol=0.02
        )
        for _ in range(5):
            parts.learner().step(step)


def test_clutter_and_the_spelling_of_extensions_change_no_class(tmp_path):
    folder = write_folder(tmp_path / "images")

    def opened(seed):
        dataset = Folder(folder).open_dataset(SplitPlan(seed, size=2))
        return [name.lower() for name in dataset.names], dataset.fingerprints()["concepts"]

    before = opened(0)
    (folder / "class 0/0.png").rename(folder / "class 0/0.PNG")
    write_images(folder / ".ipynb_checkpoints", 1, 0)
    write_images(folder / "__MACOSX", 1, 0)
    for name in (".DS_Store", "notes.txt", "class 1/._0.png", "class 1/Thumbs.db"):
        (folder / name).write_text("clutter")
    assert opened(0) == before
    assert opened(1)[1] != before[1]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "class 3/5.png").write_text("?"), "class 3/5.png as an image"),
        (lambda folder: (folder / "class 3/a.HEIC").write_text("?"), "a.HEIC: .HEIC is not read"),
        (lambda folder: write_images(folder / "rare", 3, 0), "'rare' has 3 images"),
        (lambda folder: shutil.rmtree(folder / "class 3"), "has 5 subfolders"),
        (shutil.rmtree, "is missing"),
    ],
)
def test_a_faulty_folder_is_refused_before_a_run_begins(tmp_path, cli, spoil, cause):
    spoil(folder := write_folder(tmp_path / "images"))
    flags = ("--world=folder", "--data", folder, "--out", tmp_path / "run", *as_flags(PIXELS))
    status, _, errors = cli("train", *flags)
    assert (status, cause in errors, errors.count("\n")) == (2, True, 1)
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_tested_or_resumed_on_another_split(tmp_path):
    folder = write_folder(tmp_path / "images")
    run = signalry.train(tmp_path / "run", world="folder", data=folder, **PIXELS)
    shutil.copy(folder / "class 0/0.png", folder / "class 0/new.png")
    assert run.evaluate(device="cpu").games == 60
    (run.path / "results.json").unlink()
    with pytest.raises(SignalryError, match="data with other items"):
        signalry.train(run.path, resume=True)
    write_images(folder / "another class", 8, 9)
    with pytest.raises(SignalryError, match="data with other concepts"):
        run.evaluate(device="cpu")


class Flat(custom.Encoder):
    image_size = 64

    def __init__(self, shape):
        super().__init__(shape)
        self.map = nn.Linear(shape[0] * shape[1] * shape[2], 4)

    def forward(self, inputs):
        return self.map(inputs.flatten(1))


class Terse(custom.Teacher):
    def forward(self, boards, targets, send):
        send(boards.new_zeros(len(boards), 2, 15))


class Vague(custom.Student):
    def forward(self, boards, messages):
        return boards


def test_an_own_encoder_gets_shapeworlds_whole_images(tmp_path):
    run = signalry.train(tmp_path, **merge(TINY, {"agents": {"encoder": f"{__name__}:Flat"}}))
    weight = load_file(run.path / "best.safetensors")["model.student.encoder.network.map.weight"]
    assert weight.shape == (4, 3 * 64 * 64)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"world": "no_such_module:World"}, "no module no_such_module; install"),
        ({"world": "os:mkdir", "data": "made"}, "not a subclass of signalry.custom.World"),
        ({"world": "venv.__main__:main"}, "not the name of a public module"),
        ({"world": "table"}, "needs data"),
        ({"agents": {"encoder": "hues:Hues"}}, "not a subclass of signalry.custom.Encoder"),
        ({"agents": {"encoder": "hues:MeanColour"}}, "image_size = 64"),
        ({"agents": {"teacher": f"{__name__}:Terse"}}, "sent 2 positions"),
        ({"agents": {"student": f"{__name__}:Vague"}}, r"scores of shape \(1, 20, 65\)"),
        ({"config": EXAMPLES / "own_table.toml", "recipe": "paper"}, "have no images"),
        ({"world": "hues:Hues", "backbone": "./absent"}, "absent has no config.json"),
    ],
)
def test_a_bad_name_or_class_is_refused_before_anything_is_made(
    tmp_path, monkeypatch, changes, cause
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SignalryError, match=cause):
        signalry.train("run", **merge(TINY, changes))
    assert list(tmp_path.iterdir()) == []
