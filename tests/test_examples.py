"""The examples of each kind of extension do what they say, through public names only."""

import ast
import json
import re
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import signalry
from signalry.core import merge
from support import TINY, TINY_STUDY, as_flags

EXAMPLES = Path(__file__).parent.parent / "examples"
KINDS = ("world", "game", "player", "objective", "callback")


@pytest.fixture(autouse=True)
def importable(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_only_public_names_are_imported(path):
    public = {f"signalry.{name}" for name in (*signalry.__all__, "custom", "metrics")}
    public |= {f"{m.__name__}.{n}" for m in (signalry.custom, signalry.metrics) for n in m.__all__}
    nodes = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)]
    used = {f"{node.module}.{alias.name}" for node in nodes for alias in node.names}
    assert {name for name in used if name.startswith("signalry")} <= public


@pytest.mark.parametrize("kind", KINDS)
def test_the_command_in_each_file_runs(kind, cli):
    [command] = re.findall(r"PYTHONPATH=. signalry (.*)", (EXAMPLES / f"{kind}.py").read_text())
    shorter = ["--trials=20"] if kind == "player" else as_flags(TINY)
    status, output, errors = cli(*shlex.split(command), *shorter, "--json")
    assert (status, "warning" in errors) == (0, False)
    assert json.loads(output)["accuracy"]


def test_the_world_game_and_player_pass_their_checks_and_teach_a_model():
    world, game = "world:Dots", "game:HardReference"
    for own in (world, game, "player:Literal(mistakes=0.5)"):
        signalry.check(own, world=world)
    settings = TINY_STUDY | {"learning": {}, "schedule": {"first_round": 200, "probe_trials": 9}}
    settings |= {"rounds": 1, "systems": "full"}
    study = signalry.learn("study", world=world, game=game, partner="player:Literal", **settings)
    assert all(len({name.split()[1] for name in t.listener_board}) == 1 for t in study.trials())
    assert study.results.systems["full"].rounds[0].comprehension > 0.6  # chance is a third


def test_agents_learn_the_game_until_the_callback_stops_them():
    settings = merge(TINY, {"steps": 300, "training": {"batch": 32}})
    settings["evaluation"] = {
        "validate_every": 20,
        "validation_games": 200,
        "test_games": 300,
        "messages": 300,
    }
    own = {
        "world": "world:Dots",
        "game": "game:HardReference",
        "callbacks": "callback:StopAt(accuracy=0.7)",
    }
    run = signalry.train("run", **settings, **own)
    *earlier, last = run.to_frame()["logged.gap"]
    assert last <= 0 < min(earlier, default=1)
    assert run.history[-1]["step"] < 300
    assert run.results.accuracy.all > 0.6
    assert signalry.analyze(run, resamples=0).posdis is not None


def test_the_objective_makes_the_last_symbols_rare():
    def mean_symbol(name, *objectives):
        settings = merge(TINY, {"steps": 60, "evaluation": {"validate_every": 60}})
        run = signalry.train(name, world="world:Dots", objectives=list(objectives), **settings)
        return sum(map(sum, run.corpus.messages)) / len(run.corpus.messages)

    assert mean_symbol("rare", "objective:RareSymbols(weight=1)") < mean_symbol("free") / 2


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_the_notebook_runs_in_a_real_kernel():
    notebook = NotebookClient(nbformat.read(EXAMPLES / "notebook.ipynb", 4), timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    [printed] = [output.text for output in outputs if output.get("name") == "stdout"]
    assert int(re.search(r"(\d+)%", printed)[1]) > 50
