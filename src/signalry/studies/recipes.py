"""Named sets of settings. Each lists only how it differs from the defaults, the paper's."""

from typing import Any

from signalry.settings import merge

RECIPES: dict[str, dict[str, Any]] = {
    "paper": {},
    "fast": {
        "steps": 2500,
        "threads": 1,  # its layers are too small to gain much from more
        "channel": {"temperature": 2.0, "exploration": 0.0},
        "agents": {
            "encoder": "glance",
            "teacher": "parallel",
            "student": "sum",
            "hidden": 128,
            "dropout": 0.0,
            "normalise_state": True,
        },
        "training": {
            "batch": 256,
            "passes": 1,
            "pool": 8,
            "hide_held_out": True,
            "learning_rate": 7e-3,
            "warmup": 0.02,
            "cooldown": 0.3,
            "teacher_loss": 0.3,
        },
        "evaluation": {"validate_every": 250},
    },
}

# How each differs on birds, folders, tables and users' own worlds.
_ON_ITEMS: dict[str, dict[str, Any]] = {
    "paper": {
        "set_size": 5,
        "steps": 6250,
        "channel": {"vocabulary": 20, "length": 7, "exploration": 0.0},
        "agents": {"encoder": "finetune"},
        "training": {"batch": 16, "passes": 1},
        "evaluation": {"validate_every": 62},
    },
    "fast": {
        "backbone": "facebook/dinov2-small",
        "set_size": 5,
        "steps": 1000,
        "channel": {"vocabulary": 20, "length": 7},
        "agents": {"encoder": "linear"},
        "training": {"pool": 0},
        "evaluation": {"validate_every": 100},
    },
}

# Classes are few and soon learned.
_FAST_ON_CLASSES: dict[str, Any] = {
    "steps": 600,
    "training": {"batch": 64, "learning_rate": 0.02, "teacher_loss": 1.0},
}


def recipe_for(recipe: str, world: str) -> dict[str, Any]:
    if world == "shapeworld":
        return RECIPES.get(recipe, {})
    # Flips, jittered colours and blends suit birds, but may change what other items mean.
    augment = world == "birds"
    on_classes = _FAST_ON_CLASSES if recipe == "fast" and world in ("birds", "folder") else {}
    on_items = merge(RECIPES.get(recipe, {}), _ON_ITEMS.get(recipe, {}))
    return merge(on_items, on_classes, {"augment": augment})


STUDY_RECIPES: dict[str, dict[str, Any]] = {
    "paper": {"world": "tangrams", "agent": "HuggingFaceM4/idefics2-8b", "precision": "bfloat16"},
    "fast": {"joint": {"choose": True}, "lora": {"vision": False}},
}

# The paper's optimiser settings suit adapters on a large model, not a small one from scratch.
COMPACT_LEARNING: dict[str, Any] = {
    "learning": {
        "batch": 128,
        "learning_rate": 8e-3,
        "epochs": 8,
        "least_updates": 12,
        "average": True,
    },
    "threads": 1,
    "precision": "auto",
}

# How the compact agent's settings and the schedule differ in games of sets.
CONCEPT_LEARNING: dict[str, Any] = {
    "compact": {"size": 24, "dropout": 0.0},
    "learning": {"batch": 64, "learning_rate": 0.015, "epochs": 4, "least_updates": 40},
    "schedule": {"seed_trials": 400, "first_round": 400, "growth": 100, "probe_trials": 300},
}
