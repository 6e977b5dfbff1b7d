"""The settings of the folders that `make.py` archives. Their weights are few, to keep it small."""

from signalry.core import merge

_SIZES = {"validate_every": 2, "validation_games": 12, "test_games": 40, "messages": 60}
_RUN = {"steps": 4, "set_size": 2, "seed": 3, "split_seed": 1, "device": "cpu"} | {
    "training": {"batch": 8},
    "evaluation": _SIZES,
    "agents": {"hidden": 4, "embedding": 4},
    "channel": {"vocabulary": 5, "length": 3},
}


def run(encoder=None, **changes):
    own = {"agents": {"encoder": f"released.own:{encoder}"}} if encoder else {}
    return merge(_RUN, own, changes)


def runs(root):
    """By folder. Their data is in `root`."""
    naming = {"world": "attributes", "values": 4, "game": "reconstruction", "held_out": 0.25}
    return {
        **{name: run("Sketch", recipe=name) for name in ("fast", "best", "paper", "paper-shared")},
        "plain": run(recipe="plain", game="ref"),
        "classic": run(recipe="classic", **naming),
        "table-ref": run(world="table", data=root / "kinds.csv", game="ref"),
        "table-concept": run(world="table", data=root / "items.csv"),
        "images": run("MeanColour", world="folder", data=root / "photos"),
        "own": run("MeanColour", world="released.own:Hues", data=root / "hues.txt"),
    }


SERVED_STUDY = {
    "systems": ["full", "baseline"],
    "seed": 3,
    "compact": {"size": 6},
    "learning": {"epochs": 2, "least_updates": 2, "batch": 16},
    "sampling": {"candidates": 3, "max_tokens": 4},
    "schedule": {"seed_trials": 12, "validation_trials": 8},
}
_ROUND = {"first_round": 10, "growth": 2, "held_out_trials": 3, "probe_trials": 4}
STUDY = merge(SERVED_STUDY, {"rounds": 1, "systems": ["full"], "schedule": _ROUND})


def studies(root):
    table = STUDY | {"world": "table", "data": root / "items.csv"}
    return {
        "ref-study": STUDY | {"rounds": 2},
        "table-ref-study": table | {"board": 3},
        "table-concept-study": table | {"game": "concept", "set_size": 2},
    }
