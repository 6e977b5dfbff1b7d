"""The four-system study on tangrams over several seeds, with each study's time and memory.

    python benchmarks/coupled_study.py OUT --data KILOGRAM --games GAMES [--seeds 0 1 2]

Partners are simulated. The baseline is the system without coupling, in the same study.
A study that is already in OUT is read, and not run again.
"""

import argparse
from pathlib import Path

import numpy as np
from measure import signalry

BY_ROUND = ("comprehension", "generation", "fresh_comprehension", "vocabulary")
LAST_ROUND = ("held_out_comprehension", "held_out_generation", "length", "new_words", "snd")


def means(rows, key):
    return round(np.mean([row[key] for row in rows]), 3).item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--games", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    studies = []
    for seed in arguments.seeds:
        study = arguments.out / f"tangrams-{seed}"
        if not study.exists():
            flags = ["--world", "tangrams", "--data", arguments.data, "--seed", seed]
            _, seconds, memory = signalry("learn", "--out", study, *flags)
            print(f"seed {seed}: {seconds:.0f} s, {memory:.2f} GB", flush=True)
        studies.append(signalry("eval", study, "--games", arguments.games)[0])
    print("simulated partners together", means([s["partners"] for s in studies], "success"))
    for name in studies[0]["systems"]:
        systems = [study["systems"][name] for study in studies]
        rounds = list(zip(*(system["rounds"] for system in systems), strict=True))
        print(name)
        for key in BY_ROUND:
            print(f"  {key}", *(means(rows, key) for rows in rounds))
        for key in LAST_ROUND:
            print(f"  last {key}", means(rounds[-1], key))
        for key in ("first_mention", "all"):
            print(f"  real games, {key}", means([system["human_games"] for system in systems], key))


if __name__ == "__main__":
    main()
