"""Every setting either changes the result, or is named in a warning."""

import warnings

import pytest
from safetensors.numpy import load_file

import signalry
from signalry.core import flatten, merge, nested
from signalry.core.settings import keys
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.sweeps.grid import shipped
from support import TINY, TINY_STUDY, as_flags
from test_mixes import STUDY, Crockery
from test_own_code import Teacher

# A value that is not the usual one, for every setting but those that choose what is tried below.
RUN_VALUES = {
    "backbone": "no/such-model",
    "encoding": "cp1252",
    "no_header": True,
    "sheet": "items",
    "augment": True,
    "set_size": 3,
    "new_images": 0.5,
    "forced_choice": True,
    "recipe": "best",
    "seed": 1,
    "split_seed": 1,
    "steps": 5,
    "attributes": 3,
    "values": 3,
    "frequencies": "zipf",
    "held_out": 0.5,
    "freeze": "teacher",
    "channel": {"vocabulary": 5, "length": 3, "temperature": 0.3, "exploration": 0.5}
    | {"entropy_bonus": 1.0, "noise": 0.5, "length_cost": 1.0, "entropy_cost": 1.0}
    | {"fixed_length": True, "baseline": "running", "sampled_length": True, "laziness": 1.0},
    "agents": {"hidden": 7, "embedding": 7, "dropout": 0.5, "normalise_state": "flip"}
    | {"teachers": 2, "students": 2, "layers": 2, "heads": 2}
    | {"student_hidden": 12, "student_embedding": 5, "sees_distractors": False, "shortcuts": True},
    "coupling": {"candidates": 2, "listening": 0.0},
    "training": {"batch": 5, "passes": 2, "pool": 2, "hide_held_out": False, "learning_rate": 0.1}
    | {"warmup": 1.0, "cooldown": 1.0, "clip": 1e-6, "teacher_loss": 3.0, "simplicity": 1.0}
    | {"muon_rate": 2.0, "weight_decay": 9.0, "neighbour_loss": 5.0}
    | {"teacher_learning_rate": 0.1, "student_learning_rate": 0.1}
    | {"new_student_every": 1, "new_teacher_every": 9, "imitation_steps": 1}
    | {"student_warmup": 1, "student_loss": "impatient", "student_entropy_bonus": 1.0},
    "evaluation": {"validate_every": 1, "validation_games": 4, "test_games": 7, "messages": 40}
    | {"pool": 5, "greedy": True, "stop_at": 0.01},
}
STUDY_VALUES = {
    "backbone": "no/such-model",
    "encoding": "cp1252",
    "no_header": True,
    "sheet": "items",
    "set_size": 3,
    "board": 6,
    "attributes": 3,
    "values": 3,
    "seed": 1,
    "split_seed": 1,
    "rounds": 2,
    "sampling": {"candidates": 5, "temperature": 5.0, "top_k": 1, "max_tokens": 9, "sets": 1},
    "joint": {"listening": 0.0, "speaking": 0.0, "choose": True},
    "compact": {"size": 5, "dropout": 0.5, "pieces": 50},
    "repetitions": 2,
    "memory": {"recognition": 0.0, "contrast": 0.0, "confidence": 0.1},
    "lora": {"rank": 2, "alpha": 99.0, "dropout": 0.5, "vision": True}
    | {"layers": 1, "all_linear": True, "gaussian": True},
    "vision": {"image_size": 64, "pooled": True, "close_up": True}
    | {"prompts": "literal", "boards_at_once": 2},
    "learning": {"batch": 3, "learning_rate": 0.5, "weight_decay": 9.0, "clip": 1e-9, "epochs": 2}
    | {
        "least_updates": 5,
        "average": "flip",
        "patience": 9,
        "joint_validation": True,
        "cosine_updates": 2,
        "by_board": True,
        "speaking_weight": 0.1,
        "largest_weight": 1e-9,
        "max_tokens": 2,
    },
    "schedule": {"seed_trials": 9, "validation_trials": 9, "first_round": 9, "growth": 9}
    | {"held_out_trials": 3, "probe_trials": 3},
}
CHOOSING = {"device", "precision", "threads", "world", "data", "game", "callbacks", "objectives"}
CHOOSING |= {
    "channel.kind",
    "agents.encoder",
    "agents.teacher",
    "agents.student",
    "coupling.system",
    "init",
}
CHOOSING |= {"agent", "partner", "systems", "seed_games", "seed_from", "recorded", "send_words_to"}

RUN = merge(TINY, {"steps": 2, "set_size": 2, "evaluation": {"test_games": 30, "messages": 30}})
RUNS = {
    "shapes": {"game": "concept"},
    "coupled": {"world": Crockery, "game": "ref", "coupling": {"system": "full"}},
    "own teacher": {
        "world": Crockery,
        "agents": {"teacher": Teacher},
        "channel": {"kind": "reinforce"},
    },
    "naming": {
        "world": "attributes",
        "game": "reconstruction",
        "agents": {"teacher": "transformer", "student": "lstm", "hidden": 8, "embedding": 4},
        "channel": {"length": 2},
    },
    "continuous": {
        "world": Crockery,
        "agents": {"student": "gru", "embedding": 4},
        "channel": {"kind": "continuous"},
    },
}
SMALL_STUDY = merge(STUDY, {"learning": {"least_updates": 2, "max_tokens": 99}})
SMALL_STUDY = merge(SMALL_STUDY, {"schedule": {"seed_trials": 6, "first_round": 6}})
STUDIES = {
    "ref": {"world": Crockery},
    "sets without joint inference": {"world": Crockery, "game": "setref", "systems": ["no-ji"]},
}


def outcome(start, folder, settings):
    """All that the experiment gives, and the settings that it warns of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", signalry.SignalryWarning)
        made = start(folder, overwrite=True, **settings)
    files = sorted(folder.glob("**/*.safetensors"))
    weights = [tensor.tobytes() for file in files for _, tensor in sorted(load_file(file).items())]
    records = made.trials() if start is signalry.learn else (made.history, made.corpus)
    return (weights, made.results, records), {
        str(w.message).partition(" has no effect")[0] for w in caught
    }


def test_every_setting_is_tried():
    assert set(keys(RunConfig)) - CHOOSING == set(flatten(RUN_VALUES))
    assert set(keys(StudyConfig)) - CHOOSING - {"recipe"} == set(flatten(STUDY_VALUES))


@pytest.mark.parametrize("kind", [*RUNS, *STUDIES])
def test_a_setting_is_warned_of_if_and_only_if_it_has_no_effect(kind, tmp_path):
    if kind in RUNS:
        start, usual, values, config = signalry.train, merge(RUN, RUNS[kind]), RUN_VALUES, RunConfig
    else:
        start, usual, values, config = (
            signalry.learn,
            merge(SMALL_STUDY, STUDIES[kind]),
            STUDY_VALUES,
            StudyConfig,
        )
    plain, _ = outcome(start, tmp_path, usual)
    resolved = flatten(config.resolve(None, usual).model_dump())
    wrong = []
    for key, value in flatten(values).items():
        changed = merge(usual, nested({key: not resolved[key] if value == "flip" else value}))
        try:
            result, warned = outcome(start, tmp_path, changed)
        except signalry.SignalryError as refusal:  # which is not silence either
            assert key.rpartition(".")[2] in str(refusal)  # noqa: PT017
            continue
        if (result == plain) != (key in warned):
            wrong.append(f"{key} is {'warned of' if key in warned else 'ignored in silence'}")
    assert wrong == []


def test_the_command_line_warns_and_goes_on(cli, tmp_path):
    status, _, errors = cli(
        "learn",
        "--out",
        tmp_path,
        *as_flags(TINY_STUDY | {"systems": "full", "lora": {"rank": 16}}),
    )
    assert status == 0
    assert "signalry: warning: lora.rank has no effect: the compact agent has no adapters" in errors


def test_a_folders_own_config_and_the_shipped_sweeps_are_not_warned_of(tiny, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert RunConfig.resolve(tiny.path / "config.toml", {}).model_dump() == tiny.config
        assert all(signalry.sweep(name, tmp_path / "out", dry_run=True).runs for name in shipped())


def test_a_sweep_warns_of_what_it_varies_in_vain(tmp_path):
    (tmp_path / "grid.toml").write_text("[grid]\n'training.imitation_steps' = [1, 2]")
    with pytest.warns(signalry.SignalryWarning, match=r"training\.imitation_steps has no effect"):
        signalry.sweep(tmp_path / "grid.toml", tmp_path / "out", dry_run=True)


@pytest.mark.parametrize("key", ["channel.knd", "chanel.kind", "training.kind"])
def test_a_dotted_setting_works_and_a_misspelt_one_gets_the_right_suggestion(key):
    assert RunConfig.resolve(None, {"channel.kind": "none"}).channel.kind == "none"
    with pytest.raises(signalry.SignalryError, match=rf"'{key}'; did you mean 'channel\.kind'"):
        RunConfig.resolve(None, {key: "none"})
