"""The live server under a crowd of simulated players: reply times, memory, and kill -9.

    python benchmarks/live_server.py [STUDY] [--players 200] [--seconds 25] [--database URL]
    python benchmarks/live_server.py --world tangrams --ramp 100
    python benchmarks/live_server.py --world folder --data PHOTOS --play-with people --ramp 100

It serves a copy of STUDY, or else a new study with four `compact` systems, on ShapeWorld unless
you give other flags of `signalry serve`. Each player moves about 2 s after their turn comes, and
then asks for the next trial, and a researcher's page is open. The crowd runs on the same machine.
The baseline is the same server with no batching, of model calls or of writes; it always uses
SQLite. `--database` must name an empty database.

With `--ramp N`, the crowd grows by N players at a time until the server stops keeping up, which
is when more than 5% of its replies take over 300 ms. The baseline is then the first crowd.
"""

import argparse
import asyncio
import json
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import signalry
from signalry.metrics.wording import words
from signalry.worlds.downloads import fetched
from signalry.worlds.tangrams.kilogram import KiloGram

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from crowd import Connection, Crowd, Server

PAUSE = 2.0  # seconds between a player's moves
REFRESH = 3.0  # of the researcher's page
KEEPING_UP = 300  # milliseconds, within which 95% of replies must come
ENDLESS = [f"--set=live.{one}" for one in ("trials=10000", "attention_checks=0", "capacity=100000")]
SERVE_FLAGS = ("--world", "--data", "--play-with", "--repetitions", "--set")
UNBATCHED = """
from signalry.cli.app import main
from signalry.live.batching import Batcher
make = Batcher.__init__
Batcher.__init__ = lambda self, work, **_: make(self, work, patience=0, largest=1)
main()
"""


def memory(process):
    """In GB, with the process that trains."""
    total = 0
    for one in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += one.memory_info().rss
    return total / 1e9


async def measure(label, server, crowd, seconds, *, training=False):
    """Prints a row, and returns the 95th percentile. Training is watched until it ends."""
    process, desk = psutil.Process(server.process.pid), Connection(server.port, server.token)
    first, errors, peak = len(crowd.seconds), len(crowd.errors), 0
    began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    if training:
        await desk.ask("researcher/advance", {})
    while time.perf_counter() - began < seconds:
        for _ in range(10):
            await asyncio.sleep(REFRESH / 10)
            peak = max(peak, memory(process))
        state = json.loads((await desk.ask("researcher/overview"))[1])["training"]["state"]
        if training and state != "running":
            break
    desk.close()
    took, replies = time.perf_counter() - began, 1000 * np.array(crowd.seconds[first:])
    cpu = 1000 * (sum(process.cpu_times()[:2]) - cpu) / len(replies)
    median, p95, p99 = np.percentile(replies, [50, 95, 99])
    print(
        f"{label}: {len(replies) / took:.0f} replies/s for {took:.0f} s; median {median:.0f} ms, "
        f"p95 {p95:.0f} ms, p99 {p99:.0f} ms; {cpu:.1f} ms of CPU a reply; {peak:.2f} GB; "
        f"{len(crowd.errors) - errors} errors" + (f"; training is {state}" if training else ""),
        flush=True,
    )
    return p95


def descriptions(study):
    """What people have called the tangrams, which is wordier than the names of shapes."""
    config = signalry.Study(study).config
    if config["world"] != "tangrams":
        return None
    described = KiloGram(Path(config["data"] or fetched("kilogram"))).descriptions
    return [one.whole for own in described.values() for one in own if words(one.whole)]


async def ramp(server, crowd, seconds, step):
    async with crowd:
        figures = {}
        while not crowd.errors and max(figures.values(), default=0) <= KEEPING_UP:
            crowd.grow(players := len(crowd.finished) + step * bool(figures))
            await crowd.everyone_plays(1)
            figures[players] = await measure(f"{players} players", server, crowd, seconds)
    kept_up = [players for players, p95 in figures.items() if p95 <= KEEPING_UP]
    ratios = ", ".join(f"{p95 / figures[min(figures)]:.1f}" for p95 in figures.values())
    most = f"{max(kept_up)} players" if kept_up else "none of these crowds"
    print(f"it keeps up with {most}; p95, as a ratio to the first crowd's, is {ratios}")


async def whole_day(server, crowd, seconds, *, training):
    async with crowd:
        await crowd.everyone_plays(1)
        p95 = await measure("batched", server, crowd, seconds)
        before, killed = len(crowd.acknowledged), time.perf_counter()
        crowd.errors += server.kill().splitlines()
        await asyncio.to_thread(server.start)
        await crowd.everyone_plays(1)
        print(
            f"kill -9 after {before:,} trials: everyone had played again after "
            f"{time.perf_counter() - killed:.0f} s",
            flush=True,
        )
        if training:
            await measure("while training", server, crowd, 2 * seconds, training=True)
    return p95


async def baseline(server, crowd, seconds):
    async with crowd:
        await crowd.everyone_plays(1)
        return await measure("no batching", server, crowd, seconds)


def audit(study, crowd):
    """Whether the database holds exactly what the players were told."""
    stored = Counter((t.id, t.outcome) for t in signalry.Study(study).trials() if t.id)
    told = Counter(crowd.acknowledged.items())
    print(
        f"of {told.total():,} acknowledged trials, {(told - stored).total()} are lost or changed; "
        f"{(stored - told).total()} more are stored; {len(crowd.errors)} errors in all",
        *crowd.errors[:5],
        flush=True,
    )
    return stored == told and not crowd.errors


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", type=Path, nargs="?")
    parser.add_argument("--players", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=25)
    parser.add_argument("--database")
    parser.add_argument("--ramp", type=int, metavar="N")
    for flag in SERVE_FLAGS:
        parser.add_argument(flag, dest=flag, metavar="VALUE", action="append", default=[])
    arguments = parser.parse_args()
    flags = [f"{flag}={value}" for flag in SERVE_FLAGS for value in vars(arguments)[flag]] + ENDLESS
    players, seconds = arguments.players, arguments.seconds
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2**16), most_files))
    without_people = shutil.ignore_patterns("live")
    with tempfile.TemporaryDirectory() as folder:
        study, copy = Path(folder, "study"), Path(folder, "copy")
        if arguments.study:
            shutil.copytree(arguments.study, study, ignore=without_people)
        database = ["--database", arguments.database] if arguments.database else []
        with Server(study, *flags, *database) as server:
            shutil.copytree(study, copy, ignore=without_people)
            crowd = Crowd(server.port, players, PAUSE, said := descriptions(study))
            if arguments.ramp:
                asyncio.run(ramp(server, crowd, seconds, arguments.ramp))
            else:
                learns = bool(signalry.Study(study).config["systems"])
                p95 = asyncio.run(whole_day(server, crowd, seconds, training=learns))
            crowd.errors += server.stop().splitlines()
        is_whole = audit(study, crowd)
        if not arguments.ramp:
            with Server(copy, *flags, program=("-c", UNBATCHED)) as server:
                crowd = Crowd(server.port, players, PAUSE, said)
                slower = asyncio.run(baseline(server, crowd, seconds)) / p95
            print(f"without batching, p95 is {slower:.1f} times as long")
    sys.exit(not is_whole)


if __name__ == "__main__":
    main()
