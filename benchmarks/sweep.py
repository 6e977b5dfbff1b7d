"""A sweep of one-thread runs on every core, against the same runs one after another.

    python benchmarks/sweep.py [--steps 400] [--workers 2]

There are two baselines: a `signalry train` command for each run, and the sweep with one worker,
which loads PyTorch only once. If processor time grows with the workers, the cores slow each other
down, as two threads of one physical core do, and no scheduler could reach their number.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import tomli_w
from measure import signalry

RUNS_PER_WORKER = 2


def timed(name, work):
    start, before = time.perf_counter(), os.times()
    figures = work()
    seconds, after = time.perf_counter() - start, os.times()
    processor = sum(after[2:4]) - sum(before[2:4])
    print(f"{name:24} {seconds:6.1f} s elapsed {processor:6.1f} s of processor time", flush=True)
    return figures, seconds, processor


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    steps, workers = arguments.steps, arguments.workers
    seeds = list(range(RUNS_PER_WORKER * workers))
    # A whole `fast` run in proportion: 80 test messages and about 10 test games for each step.
    sizes = {"messages": 80 * steps, "test_games": 10 * steps}
    settings = {"recipe": "fast", "steps": steps, "device": "cpu", "evaluation": sizes}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "run.toml").write_text(tomli_w.dumps(settings))
        (folder / "grid.toml").write_text(tomli_w.dumps({"seeds": seeds, "settings": settings}))

        def train(seed):
            flags = "--config", folder / "run.toml", "--seed", seed, "--split-seed", seed
            return signalry("train", "--out", folder / f"run-{seed}", *flags)[0]["ami"]

        def sweep(count):
            flags = "--out", tempfile.mkdtemp(dir=folder), "--workers", count
            table = signalry("sweep", folder / "grid.toml", *flags)[0]["table"]
            return next(row["values"] for row in table if row["measure"] == "ami")

        baselines = {
            "train commands": timed("train commands", lambda: list(map(train, seeds))),
            "one worker": timed("sweep, one worker", lambda: sweep(1)),
        }
        figures, seconds, processor = timed(f"sweep, {workers} workers", lambda: sweep(workers))
    for name, (same, slower, _) in baselines.items():
        if same != figures:
            sys.exit(f"the sweep's figures differ from those of {name}")
        print(f"{slower / seconds:.2f} times as fast as {name}, with the same figures")
    print(f"The sweep kept {processor / seconds:.2f} of {workers} cores busy.")


if __name__ == "__main__":
    main()
