import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import pytest
import torch
from safetensors.torch import load_file, save_file

import signalry
from signalry import Run, SignalryError
from signalry.core import files, merge
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs import training
from signalry.learning.end_to_end import Learner
from support import SMALL_PAPER, TINY, TINY_PLAIN, as_flags, contents


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """Gives the files of a run that nothing has stopped. Each is trained once."""
    made = {}

    def files_of(settings):
        if (key := repr(settings)) not in made:
            made[key] = contents(signalry.train(tmp_path_factory.mktemp("run"), **settings).path)
        return made[key]

    return files_of


def test_the_same_seed_gives_the_same_run_and_leaves_global_state_alone(tmp_path, tiny):
    before = torch.get_rng_state()
    again = signalry.train(tmp_path / "again", **TINY)
    assert torch.equal(torch.get_rng_state(), before)
    assert contents(again.path) == contents(tiny.path)
    assert signalry.train(tmp_path / "other", **TINY, seed=1).history != tiny.history


def test_a_run_records_itself(tiny):
    assert [row["step"] for row in tiny.history] == [2, 4, 6]
    assert tiny.config["training"]["learning_rate"] == 7e-3
    manifest = json.loads((tiny.path / "run.json").read_text())
    assert manifest["versions"]["torch"] == version("torch")
    corpus = tiny.corpus
    assert len(corpus) == 90
    assert corpus.seen == [name not in manifest["held_out"] for name in corpus.concepts]
    assert tiny.evaluate(device="cpu") == tiny.results


def test_the_stored_test_is_read_without_torch_and_any_other_is_played(tiny):
    path = tiny.path / "results.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"games": 7}))
    script = "import signalry, sys; print(signalry.Run(sys.argv[1]).evaluate().games, *sys.modules)"
    games, *modules = subprocess.check_output([sys.executable, "-c", script, tiny.path]).split()
    assert games == b"7"
    assert b"torch" not in modules
    for change in ({"seed": 0}, {"greedy": False}, {"checkpoint": "last"}, {"device": "cpu"}):
        assert tiny.evaluate(**change).games == 60
    path.unlink()
    assert tiny.evaluate().games == 60


def test_a_runs_config_repeats_it(tmp_path, tiny):
    again = signalry.train(tmp_path / "again", config=tiny.path / "config.toml")
    assert contents(again.path) == contents(tiny.path)


def test_the_best_checkpoint_has_the_best_seen_accuracy(tmp_path):
    no_costs = {"steps": 12, "channel": {"entropy_cost": 0}, "training": {"simplicity": 0}}
    run = signalry.train(tmp_path / "long", **merge(TINY, no_costs))
    scores = [row["validation"]["accuracy"] for row in run.history]
    seen = [score["seen"] for score in scores]
    weights = load_file(run.path / "best.safetensors")
    counter = weights["model.teacher.encoder.form.1.num_batches_tracked"]
    assert seen[counter // 2 - 1] == max(seen) > min(seen)


@pytest.mark.parametrize(
    "settings",
    [TINY | {"threads": 2}, TINY_PLAIN, SMALL_PAPER | {"threads": 1}],
    ids=["fast", "plain", "paper"],
)
def test_resuming_between_validations_equals_an_unbroken_run(tmp_path, monkeypatch, settings):
    settings = settings | {"steps": 4, "precision": "float32"}
    whole = signalry.train(tmp_path / "whole", **settings)
    step = Learner.step

    def interrupted(learner, number):
        figures = step(learner, number)
        if number == 3:
            raise KeyboardInterrupt
        return figures

    with monkeypatch.context() as patch:
        patch.setattr(training, "SAVE_EVERY_SECONDS", 0)
        patch.setattr(Learner, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            signalry.train(tmp_path / "broken", **settings)
    assert contents(signalry.train(tmp_path / "broken", resume=True).path) == contents(whole.path)


@pytest.mark.parametrize("writes", range(2, 12))
def test_a_full_disk_at_any_write_loses_nothing(tmp_path, monkeypatch, unbroken, writes):
    allowed = iter(range(writes))

    def fsync(_):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(files.os, "fsync", fsync)
        with pytest.raises(SignalryError, match=r"cannot write .*No space left"):
            signalry.train(tmp_path / "run", **TINY)
    assert not list((tmp_path / "run").glob("*.partial"))
    assert contents(signalry.train(tmp_path / "run", resume=True).path) == unbroken(TINY)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_process_resumes_to_the_same_run(tmp_path, unbroken, stop):
    settings = merge(TINY, {"steps": 30, "threads": 1, "evaluation": {"validate_every": 5}})
    out = tmp_path / "stopped"
    command = [sys.executable, "-m", "signalry", "train", "--out", out, *as_flags(settings)]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while process.poll() is None and not (out / "metrics.jsonl").exists():
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert not (out / "results.json").exists()
    assert contents(signalry.train(out, resume=True).path) == unbroken(settings)


def test_a_nan_loss_stops_the_run_and_spares_its_checkpoint(tmp_path):
    with pytest.raises(SignalryError, match=r"NaN.*learning_rate"):
        signalry.train(tmp_path, **merge(TINY, {"training": {"learning_rate": 1e30}}))
    assert all(w.isfinite().all() for w in load_file(tmp_path / "last.safetensors").values())


def test_nothing_is_overwritten_unasked(tmp_path, tiny):
    (tiny.path / "notes.txt").write_text("mine")
    before = contents(tiny.path)
    with pytest.raises(SignalryError, match="already holds a run"):
        signalry.train(tiny.path, **TINY)
    with pytest.raises(SignalryError, match="seed = 0 and cannot go on with 1"):
        signalry.train(tiny.path, resume=True, seed=1)
    with pytest.raises(SignalryError, match="not a folder"):
        signalry.train(tiny.path, overwrite=True, data=tmp_path / "absent")
    with pytest.raises(SignalryError, match="a run's own files"):
        signalry.train(tmp_path / "other", **TINY).sample(1, tiny.path / "best.safetensors")
    with pytest.raises(SignalryError, match="holds other files"):
        signalry.train(tmp_path, overwrite=True, **TINY)
    signalry.train(tiny.path, resume=True)
    assert contents(tiny.path) == before
    assert signalry.train(tiny.path, overwrite=True, **TINY, seed=1).config["seed"] == 1
    assert (tiny.path / "notes.txt").read_text() == "mine"


def test_two_processes_cannot_train_in_one_folder(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(SignalryError, match="another process"):
        signalry.train(tmp_path, **TINY)


@pytest.mark.parametrize("name", ["run.json", "config.toml", "best.safetensors"])
def test_a_missing_cut_or_foreign_file_is_named(tiny, name):
    path = tiny.path / name
    whole = path.read_bytes()
    cuts = [whole[: len(whole) * tenth // 10] for tenth in range(10)]
    for damaged in [*cuts, b"[1, 2]", b"\xff\xfe junk"]:
        path.write_bytes(damaged)
        with pytest.raises(SignalryError, match=name):
            Run(tiny.path).evaluate()
    path.unlink()
    with pytest.raises(SignalryError, match=name):
        Run(tiny.path).evaluate(device="cpu")


def test_checkpoints_of_other_runs_and_programs_are_refused(tmp_path, tiny):
    other = signalry.train(tmp_path / "other", **TINY, split_seed=1)
    shutil.copy(other.path / "best.safetensors", tiny.path)
    with pytest.raises(SignalryError, match="saved with split_seed = 1"):
        tiny.evaluate()
    save_file({"weight": torch.zeros(1)}, tiny.path / "best.safetensors")
    with pytest.raises(SignalryError, match="not a Signalry checkpoint"):
        tiny.evaluate()


def test_a_lost_last_checkpoint_does_not_restart_the_run(tiny):
    (tiny.path / "results.json").unlink()
    (tiny.path / "last.safetensors").unlink()
    with pytest.raises(SignalryError, match=r"last\.safetensors is missing"):
        signalry.train(tiny.path, resume=True)


def test_a_newer_format_asks_for_an_upgrade(tiny):
    (tiny.path / "run.json").write_text('{"format": "signalry.run", "version": 99}')
    with pytest.raises(SignalryError, match="upgrade Signalry"):
        Run(tiny.path)
