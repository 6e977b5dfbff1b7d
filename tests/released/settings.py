"""The settings that the released runs and studies were made with."""

# Adam turns a gradient that is only rounding noise into a full step, which differs by CPU.
# Clipped so far, such noise stays below its epsilon.
RUN_CLIP, STUDY_CLIP = 1e-5, 1e-7


def run(**changes):
    sizes = {"validate_every": 2, "validation_games": 12, "test_games": 40, "messages": 60}
    small = {"steps": 4, "set_size": 2, "seed": 3, "split_seed": 1, "device": "cpu"}
    training = {"batch": 8, "clip": RUN_CLIP} | changes.pop("training", {})
    return small | {"training": training, "evaluation": sizes} | changes


def small(encoder, **changes):
    """With few weights, for a small folder."""
    channel = {"vocabulary": 5, "length": 3} | changes.pop("channel", {})
    return run(agents={"encoder": encoder, "hidden": 4}, channel=channel, **changes)


def runs(root):
    """By folder. Their data is in `root`."""
    own = {"encoder": "MeanColour", "teacher": "Contrast", "student": "Matcher"}
    return {
        "shapes": run(agents={"hidden": 8}, channel={"vocabulary": 5, "length": 3}),
        "pressures": small(
            "released.own:Sketch",
            game="setref",
            steps=8,
            channel={"length_cost": 0.05, "noise": 0.1},
            training={"new_student_every": 3, "new_teacher_every": 5, "imitation_steps": 2},
        ),
        "coupled": small(
            "released.own:Sketch",
            set_size=1,  # so that some games are won, and shared
            coupling={"system": "full", "candidates": 3},
            training={"batch": 32},
        ),
        "table": small("linear", world="table", data=root / "items.csv", game="ref"),
        "images": small("released.own:MeanColour", world="folder", data=root / "photos"),
        "own": run(
            world="released.own:Hues",
            data=root / "hues.txt",
            agents={part: f"released.own:{name}" for part, name in own.items()},
            channel={"vocabulary": 5, "length": 3},
        ),
    }


def large_runs(root):
    """Of these, only the figures are kept."""
    return {
        "paper": run(
            recipe="paper",
            steps=1,
            precision="float32",
            agents={"hidden": 16, "embedding": 8},
            training={"batch": 2, "passes": 2},
            evaluation={"validation_games": 2, "test_games": 4, "messages": 4},
        ),
        "reinforce": run(game="ref", forced_choice=True, channel={"kind": "reinforce"}),
        "glance": run(world="folder", data=root / "photos", steps=2, agents={"encoder": "glance"}),
    }


POINTS = small("released.own:Projection", world="released.own:Points")

SERVED_STUDY = {
    "systems": ["full", "baseline"],
    "seed": 3,
    "compact": {"size": 6},
    "learning": {"epochs": 2, "least_updates": 2, "batch": 16, "clip": STUDY_CLIP},
    "sampling": {"candidates": 3, "max_tokens": 4},
    "schedule": {"seed_trials": 12, "validation_trials": 8},
}
SETS = {"game": "concept", "set_size": 2, "systems": ["full"]}
_ROUND = SERVED_STUDY["schedule"] | {"first_round": 10, "held_out_trials": 3, "probe_trials": 4}
ONE_ROUND = SERVED_STUDY | {"rounds": 1, "schedule": _ROUND}
STUDY = SERVED_STUDY | {"rounds": 2, "schedule": _ROUND | {"growth": 2}}
STUDIES = {"ref-study": STUDY, "concept-study": ONE_ROUND | SETS}
