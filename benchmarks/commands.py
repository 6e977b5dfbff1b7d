"""CPU time and peak memory of every command and its Python call, beside an earlier release.

    git worktree add ../release e9a1ab9
    python benchmarks/commands.py ../release [--sizes small large] [--only JOB ...] [--games A B]

Each figure is for a whole process, start-up included. Each release makes its own runs and studies,
and both read the same files. The worst ratio is printed last. `fetch` waits on the network alone,
and is left out. With --games, it also times `eval A --games B`, where A is a study that both
releases can open.
"""

import argparse
import os
import shlex
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import python

ROOT = Path(__file__).resolve().parents[1]
SIZES = {
    "small": {"steps": 10, "messages": 600, "games": 100, "trials": 30, "rows": 100, "players": 2},
    "large": {"steps": 200, "messages": 200_000, "games": 5000, "trials": 500, "rows": 500_000}
    | {"players": 20},
}
# Simulated people, who join a server in this process over HTTP.
_SERVE = (
    "from released.playing import Player, visit; visit('{out}', lambda web: [Player.join(web, "
    "f'p{{n}}').play() for n in range({players})], systems=['full'], "
    "live={{'trials': 20, 'tolerance': 1}})"
)


class Job(NamedTuple):
    """In both forms, {out} is a new path. A job that `makes` an input leaves it under that name."""

    command: str | None
    call: str
    makes: str | None = None
    changes: str | None = None  # an input of which it gets a copy, as {out}
    size: str | None = None  # the only one at which it is run
    refused: bool = False


JOBS = {
    "help": Job("--help", "pass", size="small"),
    "train": Job(
        "train --config run.toml --out {out}", "train('{out}', config='run.toml')", makes="run"
    ),
    "eval": Job("eval run", "Run('run').evaluate()"),
    "eval --game": Job("eval run --game ref", "Run('run').evaluate(game='ref')"),
    "sample": Job("sample run -n {games} --out {out}", "Run('run').sample({games}, '{out}')"),
    "analyze RUN": Job("analyze run", "analyze('run')"),
    "analyze FILE": Job("analyze language.csv", "analyze('language.csv')"),
    "analyze, refused": Job("analyze huge.csv", "analyze('huge.csv')", size="large", refused=True),
    "lexicon": Job("lexicon run", "Run('run').lexicon()"),
    "acre": Job("acre {out} --steps 20", "Run('{out}').acre(steps=20)", None, "run", "large"),
    "compare": Job("compare run run", "compare('run', 'run')"),
    "learn": Job(
        "learn --config study.toml --out {out}", "learn('{out}', config='study.toml')", "study"
    ),
    "eval STUDY": Job("eval study", "Study('study').evaluate()"),
    "play": Job(
        "play --speaker simulated --listener study --trials {games}",
        "play('simulated', 'study', trials={games})",
    ),
    "report": Job("report run study --out {out}.html", "report(['run', 'study'], '{out}.html')"),
    "sweep": Job("sweep grid.toml --out {out}", "sweep('grid.toml', '{out}')"),
    "demo": Job("demo --steps 10 --out {out}", "demo('{out}', steps=10)", size="small"),
    "serve": Job(None, _SERVE, makes="served"),
    "export": Job(
        "export served --format csv --out {out}", "export('served', '{out}', format='csv')"
    ),
    "advance": Job("advance {out}", "advance('{out}')", makes="advanced", changes="served"),
    "deploy": Job("deploy {out} full seed", "deploy('{out}', 'full', 'seed')", changes="advanced"),
    "forget": Job("forget {out} p0", "forget('{out}', 'p0')", changes="served"),
}
WITH_GAMES = {
    "eval --games": Job(
        "eval {out} --games {recorded}",
        "Study('{out}').evaluate(games='{recorded}')",
        changes="given",
        size="large",
    )
}


def write_inputs(folder, size):
    steps, messages, trials, rows = (size[key] for key in ("steps", "messages", "trials", "rows"))
    tested = f"evaluation = {{messages = {messages}, test_games = {messages // 8}}}"
    (folder / "run.toml").write_text(f"recipe = 'plain'\nseed = 7\nsteps = {steps}\n{tested}")
    schedule = ", ".join(f"{key} = {trials}" for key in ("first_round", "probe_trials"))
    (folder / "study.toml").write_text(
        f"systems = ['full']\nrounds = 2\nschedule = {{growth = 0, {schedule}}}"
    )
    short = f"recipe = 'fast'\nsteps = {steps}\nevaluation = {{messages = 600, test_games = 600}}"
    (folder / "grid.toml").write_text(f"seeds = [7, 8]\n[settings]\n{short}")
    rng = np.random.default_rng(7)
    meanings = rng.integers(8, size=(rows, 3))
    said = np.where(rng.random(meanings.shape) < 0.1, rng.integers(8, size=(rows, 3)), meanings) + 1
    table = np.hstack([meanings, said])
    np.savetxt(
        folder / "language.csv", table, "%d %d %d,%d %d %d", header="meaning,message", comments=""
    )
    if rows > 1000:
        (folder / "huge.csv").write_text("meaning,message\n" + "1 2,3 4\n" * 10_000_001)


def run(job, form, source, folder, size):
    """Runs one form of the job with the package in `source`, and returns what it used."""
    out, refused = folder / "out", {"command": 2, "call": 1}[form] * job.refused
    if job.changes:
        shutil.copytree(folder / job.changes, out)
    text = getattr(job, form).format(out=out.name, **size)
    code = ["-m", "signalry", *shlex.split(text)]
    if form == "call":
        code = ["-c", f"from signalry import *; {text}"]
    paths = os.pathsep.join([str(source / "src"), str(ROOT / "tests")])
    used = python(*code, cwd=folder, env=os.environ | {"PYTHONPATH": paths}, status=refused)
    if job.makes and form == "call":
        out.rename(folder / job.makes)
    for left in folder.glob("out*"):
        shutil.rmtree(left) if left.is_dir() else left.unlink()
    return used


def compare(jobs, sources, size_name, size, only):
    """Yields each job's label and its ratio of CPU time, and prints its row."""
    needed = {name for name in jobs if not only or name in only}
    texts = ""  # in which the inputs of those jobs, and of the jobs that make them, are named
    for name, job in reversed(jobs.items()):
        if name in needed or (job.makes and f"'{job.makes}'" in texts):
            texts += f"{job.call} '{job.changes}'"
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        folders = Path(first), Path(second)
        for folder in folders:
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_inputs, folder, size).result()
            if size["study"]:
                shutil.copytree(size["study"], folder / "given")
        for name, job in jobs.items():
            if job.size not in (None, size_name):
                continue
            forms = (
                ["command", "call"]
                if name in needed
                else ["call"] * bool(job.makes and f"'{job.makes}'" in texts)
            )
            for form in (form for form in forms if getattr(job, form)):
                old, new = (
                    run(job, form, *pair, size) for pair in zip(sources, folders, strict=True)
                )
                ratio = new.cpu_seconds / old.cpu_seconds
                figures = [f"{one.cpu_seconds:.1f}" for one in (old, new)] + [f"{ratio:.2f}"]
                figures += [f"{1000 * one.gigabytes:.0f}" for one in (old, new)]
                print("|", " | ".join([name, size_name, form, *figures]), "|", flush=True)
                yield ratio, f"{name} ({size_name}, {form})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", type=Path, help="a checkout of the earlier release")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", choices=[*JOBS, *WITH_GAMES])
    parser.add_argument("--games", nargs=2, type=lambda path: Path(path).resolve())
    given = parser.parse_args()
    jobs, sources, ratios = (
        JOBS | (WITH_GAMES if given.games else {}),
        (given.release.resolve(), ROOT),
        [],
    )
    print(
        "| Job | Input | Form | CPU s before | Now | Ratio | MB before | Now |\n" + "|---" * 8 + "|"
    )
    study, recorded = given.games or (None, None)
    for name in given.sizes:
        size = SIZES[name] | {"study": study, "recorded": recorded}
        ratios += compare(jobs, sources, name, size, given.only)
    print("The worst ratio is {:.2f}, for {}.".format(*max(ratios)))


if __name__ == "__main__":
    main()
