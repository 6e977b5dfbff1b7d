"""The three games over several seeds, with each run's time and memory.

    python benchmarks/three_games.py OUT [--seeds 0 1 2] [--data DIR]

The baseline is Mu & Goodman's published Table 1. With --data, the concept runs are also tested
on the files there.
"""

import argparse
from pathlib import Path

import numpy as np
from measure import signalry

from signalry.experiments.runs.published import TABLE_1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    for game in ("ref", "setref", "concept"):
        published = TABLE_1["shapeworld", game]
        rows = []
        for seed in arguments.seeds:
            run = arguments.out / f"{game}-{seed}"
            result, seconds, memory = signalry(
                "train", "--game", game, "--seed", seed, "--split-seed", seed, "--out", run
            )
            row = {name: 100 * result["accuracy"][name] for name in ("seen", "unseen")}
            row |= {"H(M|C)": result["entropy"], "AMI": result["ami"], **result["topsim"]}
            row |= {"seconds": seconds, "GB": memory}
            if arguments.data and game == "concept":
                on_files = signalry("eval", run, "--data", arguments.data)[0]
                row["on files"] = 100 * on_files["accuracy"]["all"]
            rows.append(row)
        print(f"{game}: mean (standard deviation) and largest; {published}")
        for name in rows[0]:
            values = np.array([row[name] for row in rows])
            spread = values.std(ddof=1) if len(values) > 1 else 0
            print(
                f"  {name:10} {values.mean():7.3f} ({spread:.3f}) {values.max():7.3f}", flush=True
            )


if __name__ == "__main__":
    main()
