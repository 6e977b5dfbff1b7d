import json
import math
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import signalry
from pages import tables
from signalry import SignalryError
from signalry.metrics import Metric, UndefinedError, posdis
from signalry.metrics.metric import BUILT_IN
from support import TINY_STUDY
from sweeping import InThisProcess, row, sweep_file

EXAMPLES = Path(__file__).parent.parent / "examples"
CSV = "message,meaning,side\n1 2,0 0,a\n1 2,0 1,a\n3,1 0,b\n4 4 4,1 1,b\n"


class LongMessages(Metric):
    needs = ("messages",)
    format = ".1f"

    def __init__(self, least=2):
        self.least = least

    def __call__(self, messages, meanings):
        print("counting")
        return sum(len(message) >= self.least for message in messages)


def longest(messages, meanings):
    return np.max([len(message) for message in messages])


def metric_with(**attributes):
    return type("Odd", (LongMessages,), attributes)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    return tmp_path / "a.csv"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("swept")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("signalry.experiments.sweeps.sweep.LocalWorkers", InThisProcess)
        file = sweep_file(out, grid={"set_size": [1, 2, 3]}, evaluations=[{"game": "setref"}])
        yield file, signalry.sweep(file, out, seeds=np.arange(1), workers=np.int64(1))


def test_the_example_shows_in_analyze_sweep_and_report(cli, file, swept, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    flag, (grid, before) = "--metric=metric:Ambiguity", swept
    assert "Ambiguous messages % 33.3" in " ".join(cli("analyze", file, flag)[1].split())

    out = shutil.copytree(grid.parent, tmp_path / "out")
    weights = {path: path.stat().st_mtime_ns for path in out.rglob("*.safetensors")}
    assert "Ambiguous" in cli("sweep", grid, "--out", out, flag)[1]
    assert weights == {path: path.stat().st_mtime_ns for path in out.rglob("*.safetensors")}
    run = out / before.runs[0].path
    value = signalry.analyze(run, metrics=["metric:Ambiguity"], resamples=0).metrics["ambiguity"]
    assert f"1,concept,ambiguity,1,1,{value:.10g}" in (out / "grid.sweep.csv").read_text("utf-8")

    page = tmp_path / "r.html"
    assert cli("report", out / "grid.sweep.json", run, file, flag, "--out", page)[0] == 0
    found = tables(page)
    for name, share in {
        "sweep-grid": value,
        "accuracy-and-language": value,
        "added-metrics": 1 / 3,
    }.items():
        assert float(found[name][0]["Ambiguous messages %"]) == pytest.approx(100 * share)
    assert "Ambiguous messages" in [r["Measure"] for r in found["rank-correlation-with-set_size"]]
    assert "Added metrics against set_size" in page.read_text("utf-8")


def test_classes_instances_and_functions_are_measured_in_each_group(file):
    class InNotebook(LongMessages):
        pass

    given = [InNotebook, LongMessages(3), partial(longest), lambda _, meant: meant[-1][0], posdis]
    result = signalry.analyze(file, group="side", metrics=given)
    assert result.metrics == {"in_notebook": 3, "long_messages": 1, "longest": 3, "lambda": 1}
    assert list(result.groups["a"].metrics.values()) == [2, 0, 2, 0]


def test_json_is_alone_on_standard_output(cli, file):
    _, output, errors = cli("analyze", file, "--json", f"--metric={__name__}:LongMessages(least=3)")
    assert json.loads(output)["metrics"] == {"long_messages": 1}
    assert "counting" in errors


def test_a_built_in_metric_is_called_like_any_other(file):
    messages, meanings = [(1, 2), (1, 2), (3,), (4, 4, 4)], [(0, 0), (0, 1), (1, 0), (1, 1)]
    result = signalry.analyze(file)
    for name, metric in BUILT_IN.items():
        assert metric(messages, meanings) == result.value(name)


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [
        (math.nan, "it returned nan"),
        (None, "it returned None"),
        ("3", "it returned '3'"),
        (KeyError("x"), "it raised KeyError('x')"),
        (UndefinedError("too few rows"), "too few rows"),
    ],
)
def test_a_metric_without_a_value_is_null_with_its_reason(file, outcome, reason):
    def faulty(messages, meanings):
        messages.clear()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    result = signalry.analyze(file, metrics=[faulty, longest])
    assert result.metrics == {"faulty": None, "longest": 3}
    assert result.undefined["metrics.faulty"].startswith(reason)


def test_only_a_metric_that_needs_meanings_is_undefined_without_them():
    result = signalry.analyze([{"message": "1 2"}], metrics=[longest, LongMessages])
    assert result.metrics == {"longest": None, "long_messages": 1}
    assert result.undefined["metrics.longest"] == "there are no meanings"


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ([metric_with(name="ami")], "a built-in figure has that name"),
        ([LongMessages(1), LongMessages(2)], "same name or title"),
        ([metric_with(name="a.b")], "letters, digits and underscores"),
        ([metric_with(title="\x1b[2J")], "one line of text"),
        ([metric_with(format="{}")], "like '.3f'"),
        ([metric_with(needs="messages")], "its needs"),
        ([f"{__name__}:longest"], "only be passed from Python"),
        (["pathlib:Path"], "not a subclass"),
        (["posdiss"], "posdis, bosdis"),
    ],
)
def test_a_bad_metric_gets_one_error(file, given, complaint):
    with pytest.raises(SignalryError) as error:
        signalry.analyze(file, metrics=given)
    assert complaint in str(error.value)


def test_a_title_stays_text(file, tmp_path):
    title = "=1+<img src=x>"
    page = signalry.report(file, tmp_path / "r.html", metrics=[metric_with(title=title)])
    assert "<img src=x" not in page.read_text("utf-8")
    assert tables(page)["added-metrics"][0][f"'{title}"] == "3"


def test_a_sweep_adds_the_calls_metrics_to_the_files(swept, tmp_path):
    grid, before = swept
    file = tmp_path / "more.toml"
    file.write_text(
        f"metrics = ['{__name__}:LongMessages', 'posdis', 'vocabulary_size']\n" + grid.read_text()
    )
    given = [LongMessages, longest, "ami"]
    results = signalry.sweep(file, grid.parent, seeds=[0], metrics=given, dry_run=True)
    assert results.runs == before.runs
    assert list(results.displays) == ["long_messages", "vocabulary_size", "longest"]
    run = signalry.Run(grid.parent / results.runs[0].path)
    own, further = ({"set_size": 1, "test.game": game} for game in ("concept", "setref"))
    assert row(results, "posdis", **own).mean == signalry.analyze(run, resamples=0).posdis
    assert "do not store their messages" in row(results, "longest", **further).undefined
    frame = results.to_frame()
    assert list(frame.columns) == results.csv().splitlines()[0].split(",")
    assert frame.query("measure == 'longest'")["mean"].isna().tolist() == [False, True] * 3


def test_a_study_is_measured_on_each_rounds_probes(tmp_path, monkeypatch):
    monkeypatch.setattr("signalry.experiments.sweeps.sweep.LocalWorkers", InThisProcess)

    def mean_words(messages, meanings):
        assert {len(meaning) for meaning in meanings} == {2}  # colour and shape
        return np.mean([len(message) for message in messages])

    file = sweep_file(tmp_path, command="learn", settings=TINY_STUDY | {"systems": ["baseline"]})
    with pytest.raises(SignalryError, match="has that name"):
        signalry.sweep(file, tmp_path, metrics=[metric_with(name="length")])
    assert not (tmp_path / "runs").exists()
    results = signalry.sweep(file, tmp_path, metrics=[mean_words])
    for number in (1, 2):
        ours, stored = (
            row(results, name, system="baseline", round=number) for name in ("mean_words", "length")
        )
        assert ours.values == pytest.approx(stored.values)
