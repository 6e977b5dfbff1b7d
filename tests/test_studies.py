import json

import pytest
import torch

import signalry
from signalry import SignalryError, Study
from signalry.agents.partners.describing import DescribingPartner
from signalry.core import merge
from signalry.experiments.build import create_game
from signalry.experiments.studies import versions
from signalry.experiments.studies.config import StudyConfig
from signalry.store import TrialStore
from support import TINY_STUDY, as_flags, contents, rng, shape_dataset


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return signalry.learn(tmp_path_factory.mktemp("study"), **TINY_STUDY)


def test_a_system_improves_in_both_roles_from_feedback_alone(tmp_path):
    schedule = {"first_round": 300, "held_out_trials": 2, "probe_trials": 50, "growth": 0}
    schedule |= {"seed_trials": 40, "validation_trials": 40}
    learning = {"epochs": 2, "least_updates": 20, "batch": 64}
    settings = {"systems": "full", "rounds": 2, "learning": learning, "schedule": schedule}
    results = signalry.learn(tmp_path, **settings, sampling={"candidates": 4}, seed=100).results
    first, last = results.systems["full"].rounds
    (control,) = results.systems["control"].rounds
    for role in ("comprehension", "generation"):
        assert getattr(last, role) > max(getattr(first, role), getattr(control, role)) + 0.07
        low, high = last.intervals[role]
        assert low < getattr(last, role) < high
    assert (first.learned_from, last.learned_from, control.learned_from) == (40, 640, 40)
    for figure in ("length", "vocabulary", "snd"):
        low, high = last.intervals[figure]
        assert low < getattr(last, figure) < high
    assert results.partners.success == 1


def test_all_systems_meet_the_same_boards_and_descriptions(study):
    def met(system):
        trials = study.trials(system=system, round=2)
        heard = [trial.message for trial in trials if trial.role == "listener"]
        return heard, [(t.speaker_board, t.listener_board, t.listener_targets) for t in trials]

    assert list(study.results.systems) == ["full", "no-ji", "no-ds", "baseline", "control"]
    assert all(met(system) == met("full") for system in study.results.systems)
    assert any(trial.speaker_board != trial.listener_board for trial in study.trials())


def test_every_trial_is_stored_with_its_model_and_logged_probability(study):
    for system, version in (("no-ds", "no-ds-1"), ("control", "seed")):
        heard = study.trials(system=system, round=2, role="listener", purpose="play")
        said = study.trials(system=system, round=2, role="speaker", purpose="play")
        assert len(heard) == len(said) == 30
        assert all(t.listener == version and t.pick_log_probability <= 0 for t in heard)
        assert all(t.speaker == version and t.message_log_probability < 0 for t in said)
        successes = sum(trial.outcome == "success" for trial in said)
        assert study.results.systems[system].rounds[-1].generation == successes / 30


@pytest.mark.parametrize("reserved", [False, True])
def test_the_partner_varies_its_words_and_drops_only_what_the_board_allows(reserved):
    shapes, game = shape_dataset(single_objects=True), create_game(StudyConfig.resolve(None, {}))
    partner = DescribingPartner(shapes, game, reserved=reserved)
    boards = [["red circle 0", "red square 0", "blue square 0"]] * 600
    targets = torch.eye(3).bool().repeat(200, 1)
    texts = [said.message for said in partner.describe(boards, targets, rng())]
    assert torch.equal(game.picks(partner.scores(boards, texts, rng())), targets)
    assert len(set(texts)) > 50
    dropped = [{t.split()[-1] == "one" for t in texts[n::3]} for n in range(3)]
    assert dropped == [{False}, {False}, {False, not reserved}]
    assert any("only" in text for text in texts[::3]) != reserved
    assert not any("only" in text for text in texts[1::3] + texts[2::3])
    listing = partner.scores(boards[:1], ["the Navy box, a red circle"], rng())
    assert listing.argmax().item() == 2  # it hears two labels, so a list of all gains nothing


def test_held_out_items_are_on_held_out_boards_only(study):
    held_out = shape_dataset(single_objects=True).held_out
    for trial in study.trials():
        assert {name in held_out for name in trial.listener_board} == {trial.purpose == "held out"}


def test_a_system_does_alone_what_it_does_in_company(tmp_path, study):
    alone = signalry.learn(tmp_path, **TINY_STUDY, systems=["baseline"])
    assert alone.trials(system="baseline") == study.trials(system="baseline")


def test_the_papers_lambdas_are_a_setting(tmp_path):
    settings = TINY_STUDY | {"rounds": 1, "systems": "full,baseline", "joint": {"listening": 0.5}}
    [(_, full), (_, baseline)] = signalry.learn(tmp_path, **settings).results.rows
    assert (full.listening_lambda, full.speaking_lambda) == (0.5, 1)
    assert baseline.listening_lambda is None
    assert "listening_lambda" in baseline.undefined


def test_a_stopped_study_resumes_without_replaying(tmp_path, monkeypatch, study):
    def stop_once(owner, name, at):
        original, calls = getattr(owner, name), []

        def stopping(*arguments):
            calls.append(arguments)
            if len(calls) == at:
                raise KeyboardInterrupt
            original(*arguments)

        monkeypatch.setattr(owner, name, stopping)
        return calls

    saved, stored = stop_once(versions, "save_version", 4), stop_once(TrialStore, "add", 7)
    for arguments in (TINY_STUDY, {"resume": True}):
        with pytest.raises(KeyboardInterrupt):
            signalry.learn(tmp_path, **arguments)
    with pytest.raises(SignalryError, match="has not finished"):
        Study(tmp_path).evaluate()
    resumed = signalry.learn(tmp_path, resume=True)
    assert (len(saved), len(stored)) == (1 + 9, 1 + 10)
    assert resumed.trials() == study.trials()
    assert resumed.results == study.results
    assert contents(tmp_path / "models") == contents(study.path / "models")


def test_a_study_is_not_overwritten_or_restarted_unasked(tmp_path):
    settings = merge(TINY_STUDY, {"systems": "baseline", "rounds": 1})
    signalry.learn(tmp_path, **settings)
    with pytest.raises(SignalryError, match="already holds a study"):
        signalry.learn(tmp_path, **settings)
    assert signalry.learn(tmp_path, **settings, overwrite=True, seed=1).config["seed"] == 1
    config = (tmp_path / "config.toml").read_text()
    (tmp_path / "config.toml").write_text(config.replace("split_seed = 0", "split_seed = 5"))
    with pytest.raises(SignalryError, match="saved with split_seed = 0"):
        signalry.learn(tmp_path, resume=True)
    (tmp_path / "config.toml").write_text(config)
    (tmp_path / "results.json").unlink()
    (tmp_path / "trials.sqlite").unlink()
    with pytest.raises(SignalryError, match=r"trials\.sqlite"):
        signalry.learn(tmp_path, resume=True)


def test_a_model_that_diverges_in_its_last_update_is_not_saved(tmp_path):
    wild = {"learning_rate": 1e30, "epochs": 1, "least_updates": 1, "batch": 128}
    with pytest.raises(SignalryError, match="NaN"):
        signalry.learn(tmp_path, **merge(TINY_STUDY, {"learning": wild}))
    assert not (tmp_path / "models").exists()


def test_learn_and_eval_print_the_same_json(cli, tmp_path):
    flags = ["--out", tmp_path, "--systems", "no-ji, baseline", "--json", *as_flags(TINY_STUDY)]
    status, output, _ = cli("learn", *flags)
    assert status == 0
    assert json.loads(output)["systems"]["baseline"]["rounds"][1]["trials"]["generation"] == 30
    assert cli("eval", tmp_path, "--json")[1] == output
    assert "simulated partner" in cli("eval", tmp_path)[1]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--systems full,best", "'no-ds' or 'baseline'"),
        ("--systems full,full", "twice"),
        ("--data somewhere", "not for ShapeWorld"),
        ("--world tangrams", "signalry fetch kilogram"),
        ("--set device=cuda", "runs on the CPU"),
        ("--set joint.listening=2", "joint.listening = 2"),
    ],
)
def test_bad_settings_get_one_message(cli, tmp_path, monkeypatch, arguments, complaint):
    monkeypatch.setenv("SIGNALRY_CACHE", str(tmp_path / "cache"))
    status, _, errors = cli("learn", "--out", tmp_path / "study", *arguments.split())
    assert (status, errors.count("\n")) == (2, 1)
    assert complaint in errors
    assert not (tmp_path / "study").exists()


def test_the_paper_recipe_has_the_papers_settings():
    config = StudyConfig.resolve(None, {"recipe": "paper"})
    assert (config.agent, config.lora.rank, config.lora.vision) == (
        "HuggingFaceM4/idefics2-8b",
        16,
        True,
    )
    assert (config.learning.batch, config.learning.learning_rate) == (32, 1e-4)
    assert [config.schedule.trials(n) for n in (1, 2, 3, 4)] == [2000, 2500, 3000, 3500]
