"""Runs the manual's examples as they are written, on recipes that are cut short."""

import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
import uvicorn

from signalry.cli.app import app
from signalry.core import merge
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.studies.config import StudyConfig
from signalry.live import serving
from support import TINY, TINY_STUDY
from sweeping import InThisProcess

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Blocks marked `bash` or `py` need downloads, a cluster, the reader's own files, or too much time.
RUNNABLE = ("sh", "python")


def blocks(page):
    """Each fenced block's language, the file that it is to be saved as, and its text."""
    return re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(text):
    lines = re.findall(r"^signalry (.*)", text, re.M)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def short_recipes(monkeypatch, quick_start):
    def shorten(kind, sizes):
        """Checks the settings as they are written, and then makes the sizes small."""
        resolve = kind.resolve

        def shortened(*arguments, **options):
            values = resolve(*arguments, **options).model_dump()
            fewer = {}
            if kind is StudyConfig:
                fewer = {"rounds": min(values["rounds"], 2), "systems": values["systems"][:2]}
            return kind.model_validate(merge(values, sizes, fewer))

        monkeypatch.setattr(kind, "resolve", staticmethod(shortened))

    shorten(RunConfig, merge(TINY, {"steps": 2}))
    shorten(StudyConfig, TINY_STUDY)
    sweeps = importlib.import_module("signalry.experiments.sweeps.sweep")
    monkeypatch.setattr(sweeps, "LocalWorkers", InThisProcess)
    listening = serving._listening
    # A server starts on a free port, and stops at once.
    monkeypatch.setattr(serving, "_listening", lambda host, _: listening(host, 0))
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(language in RUNNABLE for language, *_ in blocks(page))],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_in_order(page, cli, tmp_path, monkeypatch, short_recipes):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names, written = {"__name__": "__main__"}, []
    for language, file, text in blocks(page):
        if file:
            Path(file).write_text(text, "utf-8")
            importlib.invalidate_caches()
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for arguments in commands(text):
                status, _, errors = cli(*arguments)
                assert status == 0, errors
            written += re.findall(r"--out (\S+)\s(?!.*--dry-run)", text)
    assert [path for path in written if not Path(path).exists()] == []


def test_the_pages_that_newcomers_follow_have_no_example_that_is_left_out():
    for name in ("README.md", "docs/start.md", "docs/extending.md"):
        assert {language for language, file, _ in blocks(ROOT / name) if not file} == set(RUNNABLE)


def test_every_command_in_the_manual_exists_with_its_flags():
    known = typer.main.get_command(app).commands
    used = [command for page in PAGES for *_, text in blocks(page) for command in commands(text)]
    assert len(used) > 40
    for name, *arguments in used:
        flags = {flag for parameter in known[name].params for flag in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(arguments))) <= flags, name
