"""Damaged weights and edited folders are noticed, and never give figures."""

import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import released
import signalry
from live_support import served_at
from signalry import Run, SignalryError, SignalryWarning
from signalry.core.tensors import load_tensors, save_tensors
from support import QUICK, TINY_STUDY, contents, stopped_at_step_3


def spoil(path, byte=b"\0"):
    content = path.read_bytes()
    path.write_bytes(content[:-5000] + byte * 4096 + content[-904:])


def cut(path):
    path.write_bytes(path.read_bytes()[:-100])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return signalry.learn(tmp_path_factory.mktemp("study"), **TINY_STUDY, systems="full,no-ji")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tensors") / "file"
    tensors = {"a": torch.rand(2, 3), "b": torch.tensor(7), "c": torch.ones(2).bfloat16()}
    save_tensors(path, tensors | {"empty": torch.ones(0, 2)}, {"step": 12, "words": ("é", "x")})
    return path, path.read_bytes(), repr(sorted_content(path))


def sorted_content(path):
    tensors, about = load_tensors(path)
    return [(name, one.dtype, one.tolist()) for name, one in sorted(tensors.items())], about


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_no_flipped_bit_changes_the_tensors_unnoticed(saved, place, bit):
    path, whole, content = saved
    changed = bytearray(whole)
    changed[int(place * len(whole))] ^= 1 << bit
    path.write_bytes(changed)
    try:
        tensors, about = sorted_content(path)
    except SignalryError:
        return
    # A flip in the checksum's own name makes a file pass for an old one, with its tensors whole.
    assert repr((tensors, {"step": 12, "words": ["é", "x"]})) == content
    assert about.get("step", 12) == 12


def test_damaged_weights_give_no_figures(cli, tiny, tmp_path):
    spoil(tiny.path / "best.safetensors")
    for command in (
        ("eval", tiny.path),
        ("sample", tiny.path, "--out", tmp_path / "games.jsonl"),
        ("train", "--out", tiny.path, "--resume"),
        ("train", "--out", tmp_path / "next", "--init", tiny.path),
    ):
        status, output, errors = cli(*command)
        assert (status, output) == (2, "")
        assert "best.safetensors is damaged: its checksum" in errors


@pytest.mark.parametrize("name", ["best", "last"])
def test_a_stopped_run_does_not_go_on_from_damaged_weights(tmp_path, name):
    with stopped_at_step_3():
        signalry.train(tmp_path, **QUICK)
    spoil(tmp_path / f"{name}.safetensors")
    with pytest.raises(SignalryError, match=f"{name}.safetensors is damaged"):
        signalry.train(tmp_path, resume=True)
    assert len(Run(tmp_path).history) == 1


def test_released_weights_are_checked_for_nan(tmp_path):
    root = released.unpack(tmp_path / "released")
    for file in ("shapes/best", "ref-study/models/full-2"):
        spoil(root / f"{file}.safetensors", b"\xff")
    with pytest.raises(SignalryError, match=r"best\.safetensors is damaged: it holds NaN"):
        Run(root / "shapes").evaluate()
    with pytest.raises(SignalryError, match=r"full-2\.safetensors is damaged: it holds NaN"):
        signalry.play(root / "ref-study", "simulated", trials=2)


@pytest.mark.parametrize("finished", [True, False])
def test_resuming_a_study_trains_its_damaged_models_again(study, tmp_path, finished):
    path = shutil.copytree(study.path, tmp_path / "study")
    cut(path / "models/no-ji-2.safetensors")
    spoil(path / "models/seed.safetensors")
    if not finished:
        (path / "results.json").unlink()
    with pytest.warns(SignalryWarning, match="is trained again"):
        assert signalry.learn(path, resume=True).results == study.results
    assert contents(path / "models") == contents(study.path / "models")


def test_a_model_that_people_met_is_not_replaced_by_a_new_one(study, tmp_path, quick_start):
    path = shutil.copytree(study.path, tmp_path / "study")
    with served_at(path):
        cut(path / "models/full-1.safetensors")
    for call in (
        lambda: signalry.learn(path, resume=True),
        lambda: signalry.deploy(path, "full", "full-1"),
    ):
        with pytest.raises(SignalryError, match=r"full-1\.safetensors is damaged"):
            call()


def test_more_steps_for_a_finished_run_are_not_ignored(cli, tiny):
    resume = ("train", "--out", tiny.path, "--resume")
    answers = [cli(*resume, "--steps", 12)]
    config = tiny.path / "config.toml"
    config.write_text(config.read_text().replace("\nsteps = 6\n", "\nsteps = 12\n"))
    answers.append(cli(*resume))
    (tiny.path / "best.safetensors").unlink()
    for status, _, errors in (*answers, cli(*resume)):
        assert (status, "steps = 6" in errors, "--init RUN" in errors) == (2, True, True)


def test_a_report_on_a_stopped_run_says_that_it_has_not_finished(cli, tmp_path):
    with stopped_at_step_3():
        signalry.train(tmp_path / "run", **QUICK)
    status, _, errors = cli("report", tmp_path / "run", "--out", tmp_path / "report.html")
    assert (status, "has not finished" in errors, "--resume" in errors) == (2, True, True)
