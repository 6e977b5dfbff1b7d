"""The peak memory and CPU time of `signalry export`, on a study of many trials.

    python benchmarks/export.py [--trials 280000] [--formats csv refbank refbank-strict]

The study is a small real one, whose trials are stored again under new rounds. The baseline reads
them all with `Study.trials` and then writes the same JSON Lines.
"""

import argparse
import filecmp
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from measure import python, signalry

from signalry.store import TrialStore

SMALL = ["--rounds=1", "--systems=baseline", "--set=learning.epochs=1"]
SMALL += [f"--set=schedule.{key}=300" for key in ("first_round", "held_out_trials", "probe_trials")]
BASELINE = """
import sys, pathlib, signalry, signalry.records.trial as trial
trial.write_trials(pathlib.Path(sys.argv[2]), signalry.Study(sys.argv[1]).trials())
"""


def enlarge(study, count):
    with TrialStore(study / "trials.sqlite") as store:
        trials = store.trials()
        for round, stored in enumerate(range(len(trials), count, len(trials)), 2):
            store.add(f"copy {round}", (replace(t, round=round) for t in trials[: count - stored]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=280_000)
    parser.add_argument("--formats", nargs="+", default=["csv", "refbank", "refbank-strict"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root, study = Path(name), Path(name) / "study"
        signalry("learn", "--out", study, *SMALL)
        enlarge(study, given.trials)
        base = python("-c", BASELINE, study, root / "baseline")
        print(f"Baseline: {1000 * base.gigabytes:.0f} MB, {base.cpu_seconds:.1f} CPU s", flush=True)
        for form in dict.fromkeys(["jsonl", *given.formats]):
            used = python("-m", "signalry", "export", study, "--format", form, "--out", root / form)
            print(
                f"{form}: {1000 * used.gigabytes:.0f} MB, {used.cpu_seconds:.1f} CPU s; "
                f"{used.gigabytes / base.gigabytes:.2f} of the baseline's memory",
                flush=True,
            )
        if not filecmp.cmp(root / "baseline", root / "jsonl", shallow=False):
            sys.exit("The export differs from the baseline's.")


if __name__ == "__main__":
    main()
