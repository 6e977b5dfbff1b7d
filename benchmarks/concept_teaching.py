"""Does coupling help on held-out concepts? Both games, over seeds with a split each.

    python benchmarks/concept_teaching.py OUT [--seeds 0 1 2 3 4]

Partners are simulated. The baseline is the system without coupling, in the same study.
A study that is already in OUT is read, and not run again.
"""

import argparse
from pathlib import Path

import numpy as np
from measure import signalry
from scipy.stats import t

from signalry import Study

GAMES = ("setref", "concept")
ROLES = {"comprehension": "listener", "generation": "speaker"}
PAIRS = [("full", "baseline"), ("no-ji", "baseline"), ("no-ds", "baseline"), ("full", "no-ji")]


def figures(study, system):
    """Of the last round, in percent."""
    last, found = study.results.systems[system].rounds[-1], {}
    for name in [*(f"held_out_{role}" for role in ROLES), *ROLES]:
        found[name] = 100 * getattr(last, name)
    for name, role in ROLES.items():
        trials = study.trials(system=system, round=last.round, role=role, purpose="held out")
        found[f"held_out_{name}, by image"] = 100 * np.mean([trial.accuracy for trial in trials])
    return found


def spread(values):
    return f"{np.mean(values):.1f} ({np.std(values, ddof=1):.1f})"


def difference(values):
    half = t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / len(values) ** 0.5
    return f"{np.mean(values):+.1f} ± {half:.1f}"


def show(game, studies):
    systems = {name: [figures(s, name) for s in studies] for name in studies[0].results.systems}
    keys = list(systems["full"][0])
    table = {name: np.array([[*row.values()] for row in rows]) for name, rows in systems.items()}
    print("", game, *keys, "", sep=" | ")
    for name, rows in table.items():
        print("", name, *map(spread, rows.T), "", sep=" | ")
    for one, other in PAIRS:
        print(
            "", f"{one} - {other}", *map(difference, (table[one] - table[other]).T), "", sep=" | "
        )
    print("seeds with full ahead of baseline", (table["full"] > table["baseline"]).sum(0))
    print(
        "simulated partners together", spread([100 * s.results.partners.success for s in studies])
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    arguments = parser.parse_args()
    for game in GAMES:
        paths = [arguments.out / f"{game}-{seed}" for seed in arguments.seeds]
        for seed, path in zip(arguments.seeds, paths, strict=True):
            if not path.exists():
                flags = ["--game", game, "--seed", seed, "--set", f"split_seed={seed}"]
                _, seconds, memory = signalry("learn", "--out", path, *flags)
                print(f"{game}, seed {seed}: {seconds:.0f} s, {memory:.2f} GB", flush=True)
        show(game, [Study(path) for path in paths])


if __name__ == "__main__":
    main()
