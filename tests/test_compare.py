import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_ind, ttest_rel

import signalry
from signalry.metrics.intervals import difference
from signalry.records.sweep_results import write_sweep
from support import TINY, TINY_STUDY
from sweeping import InThisProcess, row, sweep_file


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("compared")
    file = sweep_file(out, seeds=[0, 1, 2], grid={"game": ["setref", "concept"]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("signalry.experiments.sweeps.sweep.LocalWorkers", InThisProcess)
        yield out, signalry.sweep(file, out)


def runs_of(out, results, game):
    return [signalry.Run(out / run.path) for run in results.runs if run.settings["game"] == game]


@settings(max_examples=20)
@given(st.integers(2, 9), st.integers(2, 9), st.booleans(), st.integers(0, 99))
def test_differences_equal_scipys(count, other, paired, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(1, 2, count), rng.normal(0, 1, count if paired else other)
    found = difference("x", dict(enumerate(a)), dict(enumerate(b, 0 if paired else 50)))
    test = ttest_rel(a, b) if paired else ttest_ind(a, b, equal_var=False)
    assert (found.paired, found.p) == (paired, pytest.approx(test.pvalue))
    assert found.interval == pytest.approx(tuple(test.confidence_interval()))


@pytest.mark.parametrize(
    ("a", "b", "size", "why"),
    [
        ({0: 0.3, 1: 0.4}, {0: 0.1, 1: 0.2}, 0.2, "the same for every seed"),
        ({0: 2e-13, 1: 4e-13}, {0: 0.0, 1: 0.0}, 0, "the same for every seed"),
        ({0: 0.3}, {0: 0.1}, 0.2, "need two seeds"),
        ({0: 0.3, 1: None}, {0: 0.1, 1: 0.5}, None, "missing"),
        ({}, {0: 0.1, 1: 0.5}, None, "missing"),
    ],
)
def test_no_interval_is_claimed_without_a_spread(a, b, size, why):
    found = difference("x", a, b)
    assert (found.difference, found.interval, found.p) == (pytest.approx(size), None, None)
    assert why in found.undefined


def test_contrasts_cells_folders_and_lists_agree(swept, cli, tmp_path):
    out, results = swept
    concept, setref = (runs_of(*swept, game) for game in ("concept", "setref"))
    test = ttest_rel(*([run.results.accuracy.seen for run in runs] for runs in (concept, setref)))
    [contrast] = [one for one in results.contrasts if one.measure == "accuracy.seen"]
    assert (contrast.title, contrast.n) == ("game=concept vs game=setref", (3, 3))
    assert contrast.interval == pytest.approx(tuple(test.confidence_interval()))
    for name, run in zip("cab", concept, strict=True):
        shutil.copytree(run.path, tmp_path / "concept" / name)
    table = out / "grid.sweep.json"
    cells = f"{table}:game=concept", f"{table}:game = setref"
    expected = signalry.compare(*cells)
    assert expected["accuracy.seen"].interval == contrast.interval
    found = signalry.compare(tmp_path / "concept", setref[::-1])
    assert all(found[one.measure].p == pytest.approx(one.p) for one in expected.differences)
    assert list(found.to_frame()["measure"]) == [one.measure for one in found.differences]
    assert json.loads(cli("compare", *cells, "--json")[1]) == expected.model_dump(mode="json")
    assert "3 paired seeds" in cli("compare", *cells)[1]
    assert "game=concept vs game=setref" in cli("sweep", out / "grid.toml", "--out", out)[1]
    assert "game=concept vs game=setref" in signalry.report(table, tmp_path / "r.html").read_text()


def test_a_table_of_the_first_release_is_paired_by_seed_too(swept, tmp_path):
    stored = json.loads((swept[0] / "grid.sweep.json").read_text())
    del stored["contrasts"]
    for one in stored["table"]:
        del one["seeds"]
    (old := tmp_path / "old.sweep.json").write_text(json.dumps(stored))
    found = signalry.compare(f"{old}:game=concept", runs_of(*swept, "setref")[1:])
    values = (row(swept[1], "ami", game=game).values[1:] for game in ("concept", "setref"))
    assert found["ami"].p == pytest.approx(ttest_rel(*values).pvalue)
    assert "left out" in found.notes[0]


def test_tables_take_the_figures_of_messages_from_the_results(swept, tmp_path):
    out = shutil.copytree(swept[0], tmp_path / "copy")
    for corpus in out.glob("runs/*/corpus.json.gz"):
        corpus.unlink()
    again = signalry.sweep(out / "grid.toml", out, dry_run=True)
    assert again.table == swept[1].table
    analysis = signalry.analyze(runs_of(*swept, "concept")[0], resamples=0)
    for name in ("message_length", "posdis", "bosdis"):
        assert row(again, name, game="concept").values[0] == pytest.approx(getattr(analysis, name))


def test_a_sweeps_table_keeps_every_finished_seed(swept):
    out, whole = swept
    assert signalry.sweep(out / "grid.toml", out, seeds=[1]) == whole
    more = signalry.sweep(out / "grid.toml", out, seeds=[3], dry_run=True)
    found = row(more, "ami", game="setref")
    assert (found.seeds, found.planned) == ([(0, 0), (1, 1), (2, 2)], 4)
    other = signalry.sweep(out / "grid.toml", out, seeds=[1], dry_run=True, set_size=2)
    assert [run.settings["seed"] for run in other.runs] == [1, 1]


def test_seeds_that_were_not_asked_for_get_no_further_test(swept, tmp_path):
    out = shutil.copytree(swept[0], tmp_path / "out")
    file = sweep_file(out, seeds=[1], evaluations=[{"game": "ref"}])
    results = signalry.sweep(file, out)
    assert [row(results, "ami", **{"test.game": game}).n for game in ("concept", "ref")] == [3, 1]


def test_cells_are_named_by_numbers_and_lists_in_any_spelling(tmp_path):
    grid = {"systems": [["full", "baseline"], ["full"]], "learning": {"learning_rate": [1e-5]}}
    file = sweep_file(tmp_path, command="learn", settings={}, grid=grid)
    table = tmp_path / "grid.sweep.json"
    write_sweep(table, signalry.sweep(file, tmp_path, dry_run=True))
    both = f"{table}:systems=full,baseline, system=FULL,learning.learning_rate=0.00001"
    assert signalry.compare(both, f"{table}:systems=full,system=full,round=1").differences
    with pytest.raises(signalry.SignalryError, match="matches 2"):
        signalry.compare(both, f"{table}:system=full")


def test_a_sweeps_table_has_the_figures_of_analyze(swept):
    figures = signalry.analyze(runs_of(*swept, "concept")[0], resamples=0)
    for measure in ("posdis", "bosdis", "message_length"):
        assert row(swept[1], measure, game="concept").values[0] == getattr(figures, measure)


def test_one_run_a_side_gives_the_difference_and_no_test(swept, cli):
    (first, second, _), others = runs_of(*swept, "concept"), runs_of(*swept, "setref")
    for other in (second, others[0], others):
        found = signalry.compare(first, other).differences
        assert all(one.p is None and one.interval is None for one in found)
    gain = signalry.compare(first, second)["accuracy.all"]
    assert gain.difference == first.results.accuracy.all - second.results.accuracy.all
    topsims = [one.measure for one in found if "topsim" in one.measure]
    assert topsims[0].startswith("topsim_between.")
    again = signalry.compare(first, second, test_games=60)["accuracy.all"]
    assert again.a == first.evaluate(test_games=60, messages=1, seed=0).accuracy.all
    assert "need two seeds on each side" in cli("compare", first.path, others[0].path)[1]


def test_two_reconstruction_runs_are_compared(tmp_path):
    world = {"world": "attributes", "game": "reconstruction", "steps": 2}
    a, b = (
        signalry.train(tmp_path / str(seed), **world, evaluation=TINY["evaluation"], seed=seed)
        for seed in (0, 1)
    )
    found = signalry.compare(a, b)["exact_accuracy.seen"]
    assert (found.a, found.b) == (a.results.exact_accuracy.seen, b.results.exact_accuracy.seen)
    assert signalry.compare(a, b, test_games=60)["exact_accuracy.seen"].difference is not None


def test_a_studys_systems_have_a_difference_and_no_test(tiny, tmp_path, cli):
    study = signalry.learn(
        tmp_path / "study", **TINY_STUDY | {"rounds": 1, "systems": ["full", "baseline"]}
    )
    found = signalry.compare(study, f"{study.path}:baseline")
    full, baseline = (study.results.systems[name].rounds[-1] for name in ("full", "baseline"))
    for name in ("comprehension", "generation", "held_out_generation"):
        assert (found[name].a, found[name].b) == (getattr(full, name), getattr(baseline, name))
        assert found[name].p is None
    assert "simulated partner" in cli("compare", study.path, f"{study.path}:baseline")[1]
    assert "no measure in common" in cli("compare", study.path, tiny.path)[2]
    assert "it has full, baseline" in cli("compare", study.path, f"{study.path}:no-ji")[2]


def test_what_is_not_one_condition_is_refused(swept, tmp_path):
    out, run = swept[0], runs_of(*swept, "setref")[0]
    for side, complaint in [
        (out / "runs", "differ in game"),
        ([run, run], "the same seeds"),
        ([], "no runs or studies"),
        (tmp_path, "is not a run"),
        (out / "grid.sweep.json", "matches 2 of .*:game=setref"),
        (f"{out}/grid.sweep.json:game=ref", "matches 0"),
        (f"{out}/none.sweep.json:game=ref", "is missing"),
    ]:
        with pytest.raises(signalry.SignalryError, match=complaint):
            signalry.compare(side, run)
