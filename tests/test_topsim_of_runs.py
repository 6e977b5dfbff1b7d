import json

import pytest

import signalry
from signalry.experiments.folders import RunFolder, complete_results
from signalry.experiments.stored_metrics import StoredRun


def stored_without_between(run, **topsim):
    path = run.path / "results.json"
    stored = json.loads(path.read_text())
    for name in ("topsim_between", "topsim_meanings", "message_length", "posdis", "bosdis"):
        stored.pop(name, None)
    path.write_text(json.dumps(stored | {"topsim": stored["topsim"] | topsim}))
    return RunFolder(run.path)


def test_a_run_gives_topsim_between_as_analyze_does_and_shows_it_first(tiny, cli):
    results, analysis = tiny.results, signalry.analyze(tiny, resamples=0)
    unseen = {c for c, seen in zip(tiny.corpus.concepts, tiny.corpus.seen, strict=True) if not seen}
    for name in ("edit", "hausdorff"):
        assert results.topsim_between[name] == pytest.approx(analysis.topsim_between[name])
        assert results.topsim_between[name] != results.topsim[name]
        assert results.topsim_meanings[name] == analysis.topsim_details[name].meanings
        assert results.topsim_meanings[name] == len(unseen)
    shown = cli("eval", tiny.path)[1]
    assert 0 < shown.index("Topsim between") < shown.index("Topsim on")
    measures = list(StoredRun(tiny.path).main_figures().values)
    assert measures.index("topsim_between.edit") < measures.index("topsim.edit")


def test_results_stored_without_topsim_between_get_it_from_their_messages(tiny):
    expected = tiny.results
    stored_without_between(tiny)
    found = tiny.results
    assert found.topsim_between == pytest.approx(expected.topsim_between)
    analysis = signalry.analyze(tiny, resamples=0)
    for name in ("message_length", "posdis", "bosdis"):
        assert getattr(found, name) == pytest.approx(getattr(analysis, name))
    assert (found.topsim_meanings, found.undefined) == (
        expected.topsim_meanings,
        expected.undefined,
    )


def test_it_stays_undefined_where_the_messages_do_not_give_the_stored_topsim(tiny):
    folder = stored_without_between(tiny, edit=0.987)
    found = complete_results(folder)
    assert found.topsim_between["edit"] is None is not found.topsim_between["hausdorff"]
    assert "signalry eval" in found.undefined["topsim_between.edit"]
    (tiny.path / "corpus.json.gz").unlink()
    assert set(complete_results(folder).topsim_between.values()) == {None}
    assert "stored without it" in complete_results(folder).undefined["posdis"]
