import os
import secrets
import shutil
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
import torch
from filelock import FileLock
from hypothesis import settings

import signalry
from live_support import SMALL_STUDY, served_at
from signalry.cli.app import main
from signalry.live.study_host import StudyHost
from support import TINY

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ.pop("COLUMNS", None)  # which readline sets, and which would wrap the commands' output


@pytest.fixture(scope="session")
def real_data():
    if "SIGNALRY_TEST_DATA" not in os.environ:
        pytest.skip("SIGNALRY_TEST_DATA names no folder of real data")
    return Path(os.environ["SIGNALRY_TEST_DATA"])


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A concept run that is long enough to have learned both colour and shape."""
    sizes = {"validation_games": 300, "test_games": 2400, "messages": 6000}
    own = tmp_path_factory.getbasetemp()
    # Parallel test processes train it once, and each takes a copy.
    first = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "trained-once"
    with FileLock(first.with_suffix(".lock")):
        if not first.exists():
            signalry.train(
                first,
                recipe="fast",
                steps=700,
                seed=100,
                split_seed=100,
                evaluation=sizes,
                device="cpu",
            )
    return signalry.Run(shutil.copytree(first, own / "trained" / "run"))


@pytest.fixture(scope="session")
def first_tiny(tmp_path_factory):
    return signalry.train(tmp_path_factory.mktemp("first") / "tiny", **TINY).path


@pytest.fixture
def tiny(tmp_path, first_tiny):
    return signalry.Run(shutil.copytree(first_tiny, tmp_path / "tiny"))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process; returns its exit status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["signalry", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        # Each new context would load the address bar's own pages, which doubles its cost.
        unused = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,RenderDocument,PaintHolding"
        flags = ["--disable-gpu", f"--disable-features={unused}"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(browser):
    from browsing import visitors

    with visitors(browser) as visit:
        yield visit


@pytest.fixture
def postgres():
    """Makes empty databases on the server that SIGNALRY_TEST_POSTGRES names; returns their URLs."""
    if "SIGNALRY_TEST_POSTGRES" not in os.environ:
        pytest.skip("SIGNALRY_TEST_POSTGRES names no PostgreSQL server")
    url, names = sa.make_url(os.environ["SIGNALRY_TEST_POSTGRES"]), []
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        isolation_level="AUTOCOMMIT",
        poolclass=sa.NullPool,
    )

    def create():
        names.append(f"signalry_test_{secrets.token_hex(6)}")
        connection.exec_driver_sql(f"CREATE DATABASE {names[-1]}")
        return url.set(database=names[-1]).render_as_string(hide_password=False)

    with engine.connect() as connection:
        yield create
        for name in names:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The `--database` of a live study; None is the default, SQLite."""
    return request.getfixturevalue("postgres")() if request.param == "postgresql" else None


@pytest.fixture(scope="session")
def seeded_study(tmp_path_factory):
    path = tmp_path_factory.mktemp("seeded") / "study"
    with served_at(path, **SMALL_STUDY):
        pass
    shutil.rmtree(path / "live")
    return path


@pytest.fixture
def quick_start(monkeypatch):
    """Servers in this process draw only the pictures that they show."""
    monkeypatch.setattr(StudyHost, "warm_up", lambda *_, **__: None)


@pytest.fixture
def live_study(tmp_path, quick_start, seeded_study):
    """A study that has its first model, and that nobody has played in."""
    return shutil.copytree(seeded_study, tmp_path / "a study")
