"""Named sets of settings. Each lists only how it differs from the defaults, the paper's."""

from typing import Any

RECIPES: dict[str, dict[str, Any]] = {
    "paper": {},
    "fast": {
        "steps": 2500,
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
            "learning_rate": 7e-3,
            "warmup": 0.02,
            "cooldown": 0.3,
            "teacher_loss": 0.3,
        },
        "evaluation": {"validate_every": 250},
    },
}
