"""ACRe on finished runs, beside its baselines and Mu & Goodman's figures.

    python benchmarks/acre.py RUN...

Each run's folder gains an acre.json.
"""

import sys
from collections import defaultdict

import numpy as np
from measure import signalry

PUBLISHED = {
    "setref": {"teacher": 85.6, "acre": 65.8, "nearest": 56.2, "any": 50.0},
    "concept": {"teacher": 84.0, "acre": 68.4, "nearest": 55.6, "any": 50.0},
}


def main():
    games = defaultdict(list)
    for run in sys.argv[1:] or sys.exit(__doc__):
        result, seconds, memory = signalry("acre", run)
        print(f"{run}: {seconds:.0f} s, {memory:.2f} GB", flush=True)
        games[result["game"]].append(result["held_out"])
    for game, rows in games.items():
        print(f"{game}, held-out concepts: mean (standard deviation), and published")
        for name, published in PUBLISHED[game].items():
            values = 100 * np.array([row[name] for row in rows])
            spread = values.std(ddof=1) if len(values) > 1 else 0
            print(f"  {name:8} {values.mean():5.1f} ({spread:.1f}) {published:5.1f}")


if __name__ == "__main__":
    main()
