"""Machines other than the one that trained, and other than the one that tests."""

import json
import os
import subprocess
import sys

import pytest
import torch

import signalry
from signalry.core.device import Machine, using_onednn
from signalry.experiments.folders import RunFolder
from signalry.experiments.sweeps.local import visible_gpus
from signalry.live.run_host import RunHost
from support import TINY


@pytest.fixture
def unusable_card(monkeypatch):
    """As with a driver that is too old: the card is counted, and any use of it raises."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("shutil.which", lambda name: name)


def test_a_card_that_is_counted_but_cannot_be_used_is_ignored(tiny, unusable_card, tmp_path):
    assert signalry.train(tmp_path / "a", **TINY | {"device": "auto"}).results == tiny.results
    assert visible_gpus() == []
    with pytest.raises(signalry.SignalryError, match="no such GPU"):
        signalry.train(tmp_path / "b", **TINY | {"device": "cuda"})


@pytest.mark.parametrize("device", ["cuda", "cuda:3", "mps"])
def test_a_run_from_a_gpu_is_served_without_one(tiny, unusable_card, monkeypatch, device):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    config = tiny.path / "config.toml"
    config.write_text(config.read_text().replace('"cpu"', json.dumps(device)))
    with pytest.warns(signalry.SignalryWarning, match="not available here"):
        assert RunHost(RunFolder(tiny.path)).version.startswith("best-")
    assert signalry.Run(tiny.path).evaluate(seed=0) == tiny.results


def test_mps_is_used_where_it_is_asked_for(monkeypatch, unusable_card):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert Machine.choose("mps", "auto", large=True) == Machine(torch.device("mps"), False)
    assert Machine.choose("auto", "float32", large=True).device.type == "cpu"


@pytest.mark.parametrize("shape", [(256, 128, 384), (3000, 27, 16), (1, 2900, 48), (600, 15, 384)])
def test_onednns_products_are_as_exact_as_float32(shape):
    rows, inner, columns = shape
    left, right = torch.randn(rows, inner), torch.randn(inner, columns)
    before = torch.backends.mkldnn.matmul.fp32_precision
    with using_onednn():
        product = left @ right
    assert torch.backends.mkldnn.matmul.fp32_precision == before
    exact = left.double() @ right.double()
    assert (product - exact).norm() < 1e-5 * exact.norm()


WITHOUT_POSIX = """
import os, signal, sys, warnings
import filelock, pandas, platformdirs, scipy.stats, torch  # which choose by platform themselves
for module in ("fcntl", "grp", "pwd", "resource", "termios"):
    sys.modules[module] = None
for name in "fork getuid geteuid killpg mkfifo sched_getaffinity setsid O_NONBLOCK".split():
    delattr(os, name)
for name in ("SIGKILL", "SIGHUP", "SIGPIPE", "SIGALRM"):
    delattr(signal, name)
warnings.filterwarnings("error", category=EncodingWarning, module="signalry")
import signalry
run, table, out = sys.argv[1:]
assert signalry.analyze(table).rows == 3
signalry.report([run, table], out, title="Gr\\xf6\\xdfe")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it takes away what Linux has")
def test_analyze_and_report_need_neither_posix_nor_a_utf8_locale(tiny, tmp_path):
    table, out = tmp_path / "words.csv", tmp_path / "report.html"
    table.write_text("message,meaning\nλ μ,a\nλ ν,b\nξ,c\n", "utf-8")  # noqa: RUF001
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-X", "warn_default_encoding", "-c", WITHOUT_POSIX]
    subprocess.run([*command, tiny.path, table, out], env=os.environ | plain, check=True)
    assert "Größe" in out.read_text("utf-8")
