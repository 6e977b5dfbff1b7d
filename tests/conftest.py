import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import signalry
from signalry.cli.app import main
from support import TINY

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    if "SIGNALRY_TEST_DATA" not in os.environ:
        pytest.skip("SIGNALRY_TEST_DATA names no folder of real data")
    return Path(os.environ["SIGNALRY_TEST_DATA"])


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A concept run that is long enough to have learned both colour and shape."""
    sizes = {"validation_games": 300, "test_games": 2400, "messages": 6000}
    out = tmp_path_factory.mktemp("trained") / "run"
    return signalry.train(out, steps=700, seed=100, split_seed=100, evaluation=sizes, device="cpu")


@pytest.fixture
def tiny(tmp_path):
    return signalry.train(tmp_path / "tiny", **TINY)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process; returns its exit status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["signalry", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run
