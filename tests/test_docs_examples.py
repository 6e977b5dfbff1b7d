"""Runs the manual's examples as they are written, on recipes that are cut short."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
import uvicorn

from signalry.cli.app import app
from signalry.core import merge
from signalry.experiments import config
from signalry.experiments.studies import config as study_config
from signalry.live import serving
from support import TINY, TINY_STUDY

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The others' examples need downloads, a cluster, or files of the reader's own.
SELF_CONTAINED = ["README.md", "tutorials.md", "emergence.md", "teaching-concepts.md", "metrics.md"]


def blocks(page):
    """Each fenced block's language, the file that it is to be saved as, and its text."""
    return re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(text):
    lines = re.findall(r"^signalry (.*)", text, re.M)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def short_recipes(monkeypatch, quick_start):
    recipe_for, listening = config.recipe_for, serving._listening
    monkeypatch.setattr(config, "recipe_for", lambda *names: merge(recipe_for(*names), TINY))
    for name in ("COMPACT_LEARNING", "CONCEPT_LEARNING"):
        monkeypatch.setattr(study_config, name, merge(getattr(study_config, name), TINY_STUDY))
    # A server starts on a free port, and stops at once.
    monkeypatch.setattr(serving, "_listening", lambda host, _: listening(host, 0))
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name in SELF_CONTAINED], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(page, cli, tmp_path, monkeypatch, short_recipes):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, written = {}, []
    for language, file, text in blocks(page):
        if file:
            Path(file).write_text(text, "utf-8")
        elif language == "python":
            exec(text, names)
        for arguments in commands(text):
            status, _, errors = cli(*arguments)
            assert status == 0, errors
        written += re.findall(r"--out (\S+)", text)
    assert names or written
    assert [path for path in written if not Path(path).exists()] == []


def test_every_command_in_the_manual_exists_with_its_flags():
    known = typer.main.get_command(app).commands
    used = [command for page in PAGES for *_, text in blocks(page) for command in commands(text)]
    assert len(used) > 40
    for name, *arguments in used:
        flags = {flag for parameter in known[name].params for flag in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(arguments))) <= flags, name
