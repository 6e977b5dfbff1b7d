"""What `eval --games` and `eval --mauve` measure is kept, for as long as it holds."""

import shutil
from dataclasses import replace

import pytest

import signalry
from live_support import site_at
from signalry import SignalryWarning, Study
from signalry.analysis import mauve
from signalry.records.trial import write_trials
from support import TINY_STUDY


@pytest.fixture
def games(live_study, tmp_path):
    """Made-up people who describe the study's items."""
    trials = Study(live_study).trials(purpose="validation")
    people = {"speaker": "person-1", "listener": "person-2", "purpose": None, "repetition": 1}
    for name, count in (("few.jsonl", 5), ("many.jsonl", 15)):
        said = (replace(t, message=f"the {t.message}", **people) for t in trials[:count])
        write_trials(tmp_path / name, said)
    return tmp_path / "few.jsonl", tmp_path / "many.jsonl"


@pytest.fixture
def quick_mauve(monkeypatch):
    class ShareOfTexts:
        def __init__(self, people, model):
            self.people = people

        def score(self, texts):
            if not texts:
                raise mauve.UndefinedError("it said nothing")
            return len(texts) / (len(texts) + len(self.people))

    monkeypatch.setattr(mauve, "Mauve", ShareOfTexts)


def test_each_set_of_games_is_kept_until_another_model_is_deployed(live_study, games):
    def kept():
        full = Study(live_study).results.systems["full"]
        return [(g.games, g.trials["all"]) for g in (full.human_games, *full.other_games) if g]

    with site_at(live_study, live={"tolerance": 1.0, "trials": 16}) as site:
        given = [Study(live_study).evaluate(games=path) for path in (*games, games[0])]
        assert Study(live_study).results == given[-1]
        site.seated().finish()
    assert kept() == [("few.jsonl", 5), ("many.jsonl", 15)]
    signalry.advance(live_study)
    assert kept() == []
    signalry.deploy(live_study, "full", "seed")
    assert len(kept()) == 2


def test_mauve_is_kept_until_peoples_trials_change(live_study, quick_mauve):
    with site_at(live_study) as site:
        site.seated().finish()
        given = Study(live_study).evaluate(mauve=True, mauve_model="small")
        assert any(row.mauve for _, row in given.rows)
        assert (Study(live_study).results, given.mauve_model) == (given, "small")
        site.seated().finish()
    for _, row in Study(live_study).results.rows:
        assert (row.mauve, "run it again" in row.undefined["mauve"]) == (None, True)


def test_kept_figures_reach_a_copy_and_its_report_but_not_a_new_study(games, tmp_path):
    settings = TINY_STUDY | {"rounds": 1, "systems": "full"}
    given = signalry.learn(tmp_path / "study", **settings).evaluate(games=games[0])
    copy = shutil.copytree(tmp_path / "study", tmp_path / "copy")
    assert Study(copy).results == given
    assert "Understanding people" in signalry.report(copy, tmp_path / "r.html").read_text()
    anew = signalry.learn(copy, overwrite=True, **settings)
    assert anew.results.systems["full"].human_games is None

    [stored] = (tmp_path / "study").glob("evaluations/*")
    stored.write_bytes(stored.read_bytes()[:100])
    with pytest.warns(SignalryWarning, match=f"{stored.name}.*run again"):
        assert Study(tmp_path / "study").results == anew.results


def test_a_study_that_cannot_be_written_to_is_still_evaluated(live_study, games):
    (live_study / "evaluations").write_text("in the way")
    with site_at(live_study), pytest.warns(SignalryWarning, match="will not be in reports"):
        assert Study(live_study).evaluate(games=games[0]).systems["full"].human_games
