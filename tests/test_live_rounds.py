"""The loop with people: seeding, training, checking, deploying, and the results."""

import json

import pytest
import torch

import signalry
from live_support import SMALL_STUDY, site_at
from pages import tables
from signalry import SignalryError, Study
from signalry.core import merge
from signalry.experiments.studies import versions
from signalry.experiments.studies.versions import fit_version, save_version
from signalry.metrics.wording import vocabulary
from support import TINY_STUDY

LENIENT = {"tolerance": 1.0, "trials": 16}


@pytest.fixture
def learned(monkeypatch):
    """The trials that each system was last trained on."""
    found = {}

    def spy(parts, system, trials, validation, *, first):
        found[system] = trials
        return fit_version(parts, system, trials, validation, first=first)

    monkeypatch.setattr(versions, "fit_version", spy)
    return found


def test_each_system_learns_from_its_own_trials_while_play_goes_on(
    live_study, database, learned, cli
):
    live = LENIENT | {"test_share": 0.3, "control_round": 2}
    with site_at(live_study, database, live=live) as site:
        with pytest.raises(SignalryError, match="no new trials"):
            signalry.advance(live_study)
        site.seated("careless").finish(well=False, message="zebra")
        careless = {"player": site.store.players()[0].id, "excluded": True}
        assert site.researcher("exclude", careless).status_code == 204
        site.seated().finish()
        played, midway = site.games(), site.seated()
        status, output, _ = cli("advance", live_study, "--json")
        site.follow(2)
        midway.finish()
        later = site.games()[len(played) :]
    opened = json.loads(output)
    assert (status, opened["number"]) == (0, 2)
    seed = Study(live_study).trials(purpose="seed")
    for system in ("full", "baseline"):
        own = [t for t in played if t.system == system and t.purpose == "play"]
        assert learned[system] == seed + own
        assert not any(trial.message == "zebra" for trial in own)
        check = opened["systems"][system]["check"]
        assert check["trials"] == 20 + sum(trial.purpose == "test" for trial in played)
    assert (later[0].round, getattr(later[0], later[0].role)) == (1, "seed")
    for trial in later[1:]:
        version = "seed" if trial.system == "control" else f"{trial.system}-1"
        assert (trial.round, getattr(trial, trial.role)) == (2, version)
    assert opened["systems"]["control"]["version"] == "seed"


def test_enough_held_out_trials_check_a_model_alone(live_study, learned):
    with site_at(live_study, live=LENIENT | {"trials": 400, "test_share": 0.5}) as site:
        person = site.seated()
        while len(tests := site.store.trials(purpose="test")) < 20:  # as many as validate
            for _ in range(10):
                person.move()
                person.next()
        check = signalry.advance(live_study).systems["full"].check
    assert check.trials == len(tests)
    assert not {t.id for t in tests} & {t.id for trials in learned.values() for t in trials}


def test_a_worse_model_is_held_back_and_any_can_be_deployed_by_hand(
    tmp_path, quick_start, monkeypatch, cli
):
    def forgetful(parts, system, *trials, first):
        if system == "baseline":
            raise SignalryError("the loss turned NaN")
        version, model = fit_version(parts, system, *trials, first=first)
        with torch.no_grad():
            model.image.weight.neg_()
        return version, model

    good = merge(SMALL_STUDY, {"learning": {"least_updates": 15}, "schedule": {"seed_trials": 100}})
    with site_at(tmp_path, **good) as site:
        site.seated().finish()
        monkeypatch.setattr(versions, "fit_version", forgetful)
        full, baseline = signalry.advance(tmp_path).systems.values()
        assert full.version == baseline.version == "seed"
        assert full.check.accuracy < full.check.previous_accuracy - 0.05
        assert (full.check.fault, baseline.check.fault) == (
            "it understands less than seed",
            "the loss turned NaN",
        )
        assert site.researcher("deploy", {"system": "full", "version": "full-1"}).status_code == 204
        site.follow(3)
        assert "Round 4 is open" in cli("deploy", tmp_path, "full", "seed")[1]
        for system, version in (("full", "seed"), ("baseline", "full-1"), ("full", "../x")):
            assert cli("deploy", tmp_path, system, version)[0] == 2
        deployed = [round.systems["full"].version for round in site.store.rounds()]
    assert deployed == ["seed", "seed", "full-1", "seed"]


def test_training_that_is_cut_off_changes_nothing(live_study, monkeypatch):
    def stopped_at_the_second(path, *rest):
        if path.stem == "baseline-1":
            raise KeyboardInterrupt
        save_version(path, *rest)

    with site_at(live_study, live=LENIENT) as site:
        site.seated().move()
        with monkeypatch.context() as patch:
            patch.setattr(versions, "save_version", stopped_at_the_second)
            with pytest.raises(KeyboardInterrupt):
                signalry.advance(live_study)
        assert len(site.store.rounds()) == 1
        assert signalry.advance(live_study).number == 2


def test_pairs_of_people_seed_a_study(tmp_path, quick_start, learned, cli):
    sizes = {"seed_from": "people", "schedule": {"seed_trials": 2, "validation_trials": 1}}
    with site_at(tmp_path, **merge(SMALL_STUDY, sizes)) as site:
        lonely = site.seated()
        site.wait(190, lonely)
        assert (lonely.view["ending"], len(lonely.view["code"])) == ("no partner", 8)
        pair = site.pair()
        for well in (True, False, True, True):
            with pytest.raises(SignalryError, match="training needs 3"):
                signalry.advance(tmp_path)
            for person in sorted(pair, key=lambda one: one.trial["role"] != "speaker"):
                person.move(well=well)
            for person in pair:
                person.next()
            pair[0].look()
        assert "simulated" not in cli("eval", tmp_path)[1]
        assert signalry.report(tmp_path, tmp_path / "report.html").exists()
        assert {one.version for one in signalry.advance(tmp_path).systems.values()} == {"seed"}
        assert learned == {"full": [site.games()[0], site.games()[2]]}
        site.follow(1)
        assert site.seated().truth.version == "seed"
    assert not any(trial.simulated for trial in Study(tmp_path).trials())
    assert Study(tmp_path).results.people.success == 0.75


def test_a_studys_own_live_games_do_not_test_it_with_other_words(live_study, cli, tmp_path):
    with site_at(live_study, None, live={"trials": 16}) as site:
        site.seated().finish()
    signalry.export(live_study, games := tmp_path / "games.jsonl")
    rows = (json.loads(line) for line in games.read_text().splitlines())
    games.write_text("".join(json.dumps(row | {"message": "other words"}) + "\n" for row in rows))
    assert "own trials" in cli("eval", live_study, "--games", games)[2]


def test_results_with_people_count_what_was_stored(live_study, database, cli, tmp_path):
    with site_at(live_study, database, live={"trials": 16}) as site:
        site.seated().finish()
        site.seated().finish(well=False)
        games, overview = site.games(), site.researcher("overview").json()
    results = json.loads(cli("eval", live_study, "--json")[1])
    [row] = results["systems"]["full"]["rounds"]
    said = [trial for trial in games if (trial.system, trial.role) == ("full", "speaker")]
    share = sum(trial.outcome == "success" for trial in said) / len(said)
    assert (results["partner"], row["partner"], row["model"]) == ("human", "human", "seed")
    assert (row["generation"], row["trials"]["generation"]) == (share, len(said))
    assert (row["intervals"].get("generation"), row["players"]["generation"]) == (None, 2)
    assert row["vocabulary"] == len({word for trial in said for word in trial.message.split()})
    [shown] = [r for r in overview["accuracy"] if (r["system"], r["role"]) == ("full", "speaker")]
    assert (shown["value"], shown["trials"], shown["interval"]) == (share, len(said), None)
    printed = cli("eval", live_study)[1]
    assert "simulated" not in printed
    assert ["full", "1", "seed"] in [line.split()[:3] for line in printed.splitlines()]
    report = signalry.report(live_study, tmp_path / "report.html")
    assert "simulated" not in report.read_text()
    [ended] = [rows for name, rows in tables(report).items() if "ended" in name]
    assert sum(int(row["Successes"]) + int(row["Failures"]) for row in ended) == 32


def test_people_go_on_from_simulated_partners_and_are_kept_apart(
    tmp_path, quick_start, learned, cli
):
    path = tmp_path / "study"
    simulated = signalry.learn(path, **TINY_STUDY, systems="full").results
    with site_at(path, live=LENIENT) as site:
        site.seated().finish()
        assert {getattr(t, t.role) for t in site.games()} == {"full-2"}
        assert signalry.advance(path).systems["full"].version == "full-3"
    assert len(learned["full"]) == 20 + 2 * (20 + 30) + 16
    before, after = Study(path).results.by_partner()
    assert before.systems == simulated.systems
    assert [sum(row.trials.values()) for row in after.systems["full"].rounds] == [16, 0]
    said = Study(path).trials(system="full", role="speaker")
    known, now = (vocabulary(t.message for t in said if (t.round == 3) == live) for live in (0, 1))
    assert after.systems["full"].rounds[0].new_words == len(now - known) < len(now)
    output = cli("eval", path)[1]
    assert output.index("with a simulated partner") < output.index("with people")
    report, partners = signalry.report(path, tmp_path / "report.html"), []
    assert "had learned with simulated partners. From round 4, they had also" in report.read_text()
    for table in report.read_text().split('<figure class="table"')[1:]:  # two share each name
        report.write_text(table)
        if rows := tables(report).get("accuracy-by-round"):
            partners.append({(row["Partners"], row["Round"]) for row in rows})
    assert partners == [{("simulated", "1"), ("simulated", "2")}, {("human", "3"), ("human", "4")}]
    with pytest.raises(SignalryError, match="people have played"):
        signalry.learn(path, **TINY_STUDY, overwrite=True)
