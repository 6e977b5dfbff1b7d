import errno
import json
import os
import shutil
import signal
import subprocess
import sys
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
from support import QUICK, SMALL_PAPER, TINY, TINY_PLAIN, as_flags, contents


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return signalry.train(tmp_path_factory.mktemp("run"), **QUICK).path


@pytest.fixture
def unbroken(finished):
    return contents(finished)


@pytest.fixture
def run(finished, tmp_path):
    return Run(shutil.copytree(finished, tmp_path / "run"))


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


def test_the_stored_test_is_read_without_torch_and_any_other_is_played(run):
    path = run.path / "results.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"games": 7}))
    script = "import signalry, sys; print(signalry.Run(sys.argv[1]).evaluate().games, *sys.modules)"
    games, *modules = subprocess.check_output([sys.executable, "-c", script, run.path]).split()
    assert games == b"7"
    assert b"torch" not in modules
    for change in ({"seed": 0}, {"greedy": False}, {"checkpoint": "last"}, {"device": "cpu"}):
        assert run.evaluate(**change).games == 60
    path.unlink()
    assert run.evaluate().games == 60


def test_a_runs_config_repeats_it(tmp_path, run):
    again = signalry.train(tmp_path / "again", config=run.path / "config.toml")
    assert contents(again.path) == contents(run.path)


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
    few = {"validation_games": 4, "test_games": 4, "messages": 4}
    settings = merge(
        settings, {"steps": 4, "set_size": 2, "precision": "float32", "evaluation": few}
    )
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
            signalry.train(tmp_path / "run", **QUICK)
    assert not list((tmp_path / "run").glob("*.partial"))
    assert contents(signalry.train(tmp_path / "run", resume=True).path) == unbroken


# The command, stopped in its fourth step by Ctrl-C, and then in another folder by a kill.
STOPPED_COMMANDS = """
import signal, sys
from contextlib import suppress
from signalry.cli.app import main
from signalry.learning.end_to_end import Learner

signal.signal(signal.SIGINT, signal.default_int_handler)
step, command = Learner.step, sys.argv
Learner.step = lambda self, n: signal.raise_signal(stop) if n == 3 else step(self, n)
for stop in (signal.SIGINT, signal.SIGKILL):
    sys.argv = [*command, "--out", stop.name]
    with suppress(SystemExit):
        main()
"""


def test_a_stopped_process_resumes_to_the_same_run(tmp_path, unbroken):
    command = [sys.executable, "-c", STOPPED_COMMANDS, "train", *as_flags(QUICK)]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == -signal.SIGKILL
    assert "Traceback" not in process.stderr
    for out in (tmp_path / "SIGINT", tmp_path / "SIGKILL"):
        assert [row["step"] for row in Run(out).history] == [2]
        assert contents(signalry.train(out, resume=True).path) == unbroken


def test_a_nan_loss_stops_the_run_and_spares_its_checkpoint(tmp_path):
    with pytest.raises(SignalryError, match=r"NaN.*learning_rate"):
        signalry.train(tmp_path, **merge(QUICK, {"training": {"learning_rate": 1e30}}))
    assert all(w.isfinite().all() for w in load_file(tmp_path / "last.safetensors").values())


def test_nothing_is_overwritten_unasked(tmp_path, run):
    (run.path / "notes.txt").write_text("mine")
    before = contents(run.path)
    with pytest.raises(SignalryError, match="already holds a run"):
        signalry.train(run.path, **QUICK)
    with pytest.raises(SignalryError, match="seed = 0 and cannot go on with 1"):
        signalry.train(run.path, resume=True, seed=1)
    with pytest.raises(SignalryError, match="not a folder"):
        signalry.train(run.path, overwrite=True, data=tmp_path / "absent")
    with pytest.raises(SignalryError, match="a run's own files"):
        signalry.train(tmp_path / "other", **QUICK).sample(1, run.path / "best.safetensors")
    with pytest.raises(SignalryError, match="holds other files"):
        signalry.train(tmp_path, overwrite=True, **QUICK)
    signalry.train(run.path, resume=True)
    assert contents(run.path) == before
    assert signalry.train(run.path, overwrite=True, **QUICK, seed=1).config["seed"] == 1
    assert (run.path / "notes.txt").read_text() == "mine"


def test_two_processes_cannot_train_in_one_folder(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(SignalryError, match="another process"):
        signalry.train(tmp_path, **QUICK)


@pytest.mark.parametrize("name", ["run.json", "config.toml", "best.safetensors"])
def test_a_missing_cut_or_foreign_file_is_named(run, name):
    path = run.path / name
    whole = path.read_bytes()
    cuts = [whole[: len(whole) * tenth // 10] for tenth in range(10)]
    for damaged in [*cuts, b"[1, 2]", b"\xff\xfe junk"]:
        path.write_bytes(damaged)
        with pytest.raises(SignalryError, match=name):
            Run(run.path).evaluate()
    path.unlink()
    with pytest.raises(SignalryError, match=name):
        Run(run.path).evaluate(device="cpu")


def test_checkpoints_of_other_runs_and_programs_are_refused(tmp_path, run):
    other = signalry.train(tmp_path / "other", **QUICK, split_seed=1)
    shutil.copy(other.path / "best.safetensors", run.path)
    with pytest.raises(SignalryError, match="saved with split_seed = 1"):
        run.evaluate()
    save_file({"weight": torch.zeros(1)}, run.path / "best.safetensors")
    with pytest.raises(SignalryError, match="not a Signalry checkpoint"):
        run.evaluate()


def test_a_lost_last_checkpoint_does_not_restart_the_run(run):
    (run.path / "results.json").unlink()
    (run.path / "last.safetensors").unlink()
    with pytest.raises(SignalryError, match=r"last\.safetensors is missing"):
        signalry.train(run.path, resume=True)


def test_a_newer_format_asks_for_an_upgrade(run):
    (run.path / "run.json").write_text('{"format": "signalry.run", "version": 99}')
    with pytest.raises(SignalryError, match="upgrade Signalry"):
        Run(run.path)


def test_a_test_on_other_data_says_how_the_checkpoint_was_chosen(tmp_path):
    rows = (f"{c}{f},{c},{f}\n" for c in "abcd" for f in "wxyz")
    (table := tmp_path / "items.csv").write_text("name,colour,form\n" + "".join(rows))
    by_both = {"world": "table", "data": table, "evaluation": {"best_by": "seen and unseen"}}
    run = signalry.train(tmp_path / "run", **merge(TINY, by_both))
    assert run.evaluate(data=table, test_games=4, messages=4).chosen_by == "seen and unseen"
    assert run.evaluate(checkpoint="last").chosen_by is None
