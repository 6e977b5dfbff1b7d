"""Topsim beside emlangkit's, and how `signalry analyze` grows with the rows.

python benchmarks/analysis.py topsim     (needs: pip install emlangkit)
python benchmarks/analysis.py run RUN
python benchmarks/analysis.py limit
python benchmarks/analysis.py coverage
python benchmarks/analysis.py files CHECKOUT     (another version of Signalry, as the baseline)
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measure import signalry

from signalry import metrics
from signalry.records.corpus import Corpus, read_corpus, write_corpus


def language(rows, seed=0):
    """Five attributes of ten values; each of five symbols names one, or is noise."""
    rng = np.random.default_rng(seed)
    meanings = rng.integers(10, size=(rows, 5))
    noise = rng.integers(14, size=meanings.shape)
    return np.where(rng.random(meanings.shape) < 0.3, noise, meanings), meanings


def timed(function, *columns):
    """In seconds of CPU: both tools use one thread."""
    start = time.process_time()
    return function(*columns), time.process_time() - start


def against_emlangkit(_):
    """Nearly every row is distinct, so no time is saved by counting repeats."""
    from emlangkit.metrics import compute_topographic_similarity

    columns = language(5000)
    ours, seconds = zip(*(timed(metrics.topsim, *columns) for _ in range(5)), strict=True)
    (theirs, _), their_seconds = timed(compute_topographic_similarity, *columns)
    print(f"emlangkit {theirs:.12f} in {their_seconds:.2f} s")
    print(f"signalry  {ours[0]:.12f} in {np.median(seconds):.3f} s, first call {seconds[0]:.3f} s")
    print(f"{their_seconds / np.median(seconds):.0f} times as fast")


def enlarge(path):
    """Ten copies of each row, nine of them with one symbol changed."""
    corpus = read_corpus(path)
    rng = np.random.default_rng(0)
    messages = list(corpus.messages)
    for _ in range(9):
        changes = rng.integers([0, 1], [5, 15], size=(len(corpus), 2)).tolist()
        for message, (place, symbol) in zip(corpus.messages, changes, strict=True):
            messages.append((*message[:place], symbol, *message[place + 1 :]))
    write_corpus(path, Corpus(messages, corpus.concepts * 10, corpus.seen * 10))


def growth(arguments):
    with tempfile.TemporaryDirectory() as folder:
        larger = shutil.copytree(arguments.run, Path(folder) / "run")
        # In a process of its own, because a child inherits its parent's peak memory.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(enlarge, larger / "corpus.json.gz").result()
        first, second = report(arguments.run), report(larger)
    print(f"ten times the rows take {second / first:.1f} times as long")


def at_the_limit(_):
    """The hardest exact case: 20,000 rows whose meaning distances all differ."""
    messages, meanings = language(20_000)
    meanings = meanings + np.random.default_rng(1).random(meanings.shape)
    rows = zip(messages.tolist(), meanings.tolist(), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "language.jsonl"
        path.write_text("\n".join(json.dumps({"message": m, "meaning": c}) for m, c in rows))
        report(path, "--distance", "euclidean", "--resamples", 0, "--max-rows", 20_000)


def coverage(_):
    """How often the 95% interval holds the topsim between 40,000 meanings of the same language."""
    truth = metrics.topsim_between(*language(40_000, seed=10**6))
    for meanings, times in ((10, 1), (50, 1), (50, 20), (300, 1), (1500, 1)):
        held = 0
        for seed in range(100):
            columns = (column.repeat(times, 0) for column in language(meanings, seed))
            low, high = metrics.topsim_summary(*columns, seed=seed, resamples=1).between_interval
            held += low <= truth <= high
        print(f"{meanings:,} meanings with {times} rows each: {held} of 100 intervals")


def write_tables(folder, rows):
    """Three attributes, and messages of four symbols that often repeat."""
    import pandas as pd

    messages, meanings = language(rows)
    frame = pd.DataFrame(meanings[:, :3], columns=list("abc"))
    frame["message"] = [" ".join(map(str, row)) for row in messages[:, :4].tolist()]
    frame.to_csv(folder / "language.csv", index=False)
    frame.to_json(folder / "language.jsonl", orient="records", lines=True)
    frame[:20].to_csv(folder / "small.csv", index=False)


def files(arguments):
    """The whole command on a million rows, with so small a topsim that reading dominates."""
    flags = "--meaning", "a,b,c", "--max-rows", "100", "--resamples", "0", "--json"
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_tables, Path(folder), 1_000_000).result()
        for path in sorted(Path(folder).iterdir()):
            costs = []
            for checkout in (arguments.run, Path(__file__).parents[1]):
                command = sys.executable, "-m", "signalry", "analyze", path, *flags
                where = os.environ | {"PYTHONPATH": str(checkout / "src")}
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                _, status, used = os.wait4(subprocess.Popen(command, env=where, **quiet).pid, 0)
                assert status == 0
                costs.append((used.ru_utime + used.ru_stime, used.ru_maxrss / 1000))
            (was, held), (seconds, memory) = costs
            print(
                f"{path.name}: {seconds:.1f} CPU s ({seconds / was:.2f} of the baseline's), "
                f"{memory:.0f} MB ({memory / held:.2f})"
            )


def report(source, *flags):
    result, seconds, memory = signalry("analyze", source, *flags)
    exact = all(details["exact"] for details in result["topsim_details"].values())
    print(f"{result['rows']:,} rows: {seconds:.1f} s, {memory:.2f} GB, topsim exact: {exact}")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = {
        "topsim": against_emlangkit,
        "run": growth,
        "limit": at_the_limit,
        "coverage": coverage,
        "files": files,
    }
    parser.add_argument("part", choices=parts)
    parser.add_argument("run", type=Path, nargs="?")
    arguments = parser.parse_args()
    if arguments.part in ("run", "files") and not arguments.run:
        parser.error("name a finished run, or for files a checkout")
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
