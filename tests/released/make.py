"""Makes the released folders, their figures and the record of the surface.

It must be run with the source of commit 74317ca, or it records another release's behaviour:

    git worktree add ../release 74317ca
    PYTHONPATH=../release/src:tests python -m released.make

People's boards and ids follow from no seed, so served folders differ each time.
"""

import io
import json
import lzma
import runpy
import shutil
import sys
import tarfile
from contextlib import redirect_stdout, suppress
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import tomli_w
import torch
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_post_hook

import released
import signalry
from released import MADE_IN, playing, program, reading, settings, surface
from released.comparing import plain
from released.playing import Player

SITTING = {"trials": 8, "speaker_seconds": 600, "trial_seconds": 900}


def write_data(root):
    kinds = product(("clay", "glass", "wood"), ("cup", "jug", "bowl"), ("plain", "painted"))
    rows = [f"item {n},{','.join(kind)}" for n, kind in enumerate(list(kinds) * 2)]
    (root / "items.csv").write_text("\n".join(["name,material,form,description", *rows]) + "\n")
    (root / "hues.txt").write_text(" ".join(map(str, range(0, 360, 15))))
    rng = np.random.default_rng(0)
    for label in range(6):
        (folder := root / "photos" / f"class {label}").mkdir(parents=True)
        colour = rng.integers(0, 200, 3)
        for number in range(8):
            pixels = (colour + rng.integers(0, 50, (6, 8, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{number}.png")


def stop(updates, command, path, **given):
    """Starts the command anew, and interrupts it after so many updates of any weights."""
    done = count(1)

    def interrupt(*_):
        if next(done) == updates:
            raise KeyboardInterrupt

    with register_optimizer_step_post_hook(interrupt), suppress(KeyboardInterrupt):
        command(path, overwrite=True, **given)
    assert not (path / "results.json").exists()


def make_runs(root, scratch):
    found = {}
    for name, given in settings.large_runs(root).items():
        path = signalry.train(scratch / name, **given).path
        found[name] = {"read": reading.of_run(path), "gradients": reading.of_gradients(path)}
    for name, given in settings.runs(root).items():
        path = signalry.train(root / name, **given).path
        found[name] = {
            "read": reading.of_run(path),
            "gradients": reading.of_gradients(path),
            "language": reading.of_language(path),
            "agents": reading.of_agents(path, scratch),
        }
    stop(5, signalry.train, root / "pressures", **settings.runs(root)["pressures"])
    return found


def make_studies(root, scratch):
    found = {}
    for name, given in settings.STUDIES.items():
        path = signalry.learn(root / name, **given).path
        exports = reading.of_exports(path, scratch, refbank=name == "ref-study")
        found[name] = {"read": reading.of_study(path), "exports": exports}
    stop(10, signalry.learn, root / "stopped-study", **settings.STUDIES["ref-study"])
    return found | {"stopped-study": plain(signalry.Study(root / "stopped-study").trials())}


def make_served(root, scratch):
    def first_round(web):
        for participant in ("ann", "bob"):
            Player.join(web, participant).play()
        players = playing.ask(web, playing.TOKEN, "researcher/overview")["players"]
        body = {"player": players[0]["id"], "excluded": True}
        playing.ask(web, playing.TOKEN, "researcher/exclude", body)

    def last_sitting(web):
        Player.join(web, "eve").play()
        return Player.join(web, "fay").play(lambda one: one.view["played"] and one.must_speak()).key

    def pair(web):
        playing.play_together(web, "cy", "di")

    found = {}
    for name, given in {"served-study": {}, "served-sets": settings.SETS}.items():
        live = SITTING | {"pairs": 1, "test_share": 0.3, "tolerance": 1}
        playing.visit(root / name, pair, live=live, **settings.SERVED_STUDY | given)
        playing.visit(root / name, first_round, live={"pairs": 0})
        if name == "served-study":
            signalry.advance(root / name)
        key = playing.visit(root / name, last_sitting)
        copy = shutil.copytree(root / name, scratch / f"{name} advanced")
        read = reading.of_study(copy)
        found[name] = {"key": key, "read": read, "advance": plain(signalry.advance(copy))}
    leave_out_rates(found["served-sets"]["read"]["results"])

    shutil.copytree(root / "shapes", root / "served-run")
    found["served-run"] = {"key": playing.visit(root / "served-run", last_sitting, live=SITTING)}
    for name, own in found.items():
        copy = shutil.copytree(root / name, scratch / name)
        own["exports"] = reading.of_exports(copy, scratch, refbank=name == "served-study")
        own["sitting"] = playing.visit(copy, lambda web, key=own["key"]: playing.go_on(web, key))
    return found


def leave_out_rates(results):
    """With people, 74317ca scored games of sets by picture, where it should count exact sets."""
    rounds = [row for system in results["systems"].values() for row in system["rounds"]]
    for row, rate in product(
        [results["people"], *rounds], ("comprehension", "generation", "success")
    ):
        row.pop(rate, None)
        row["intervals"].pop(rate, None)


def make_sweeps(root, scratch):
    run = settings.POINTS | {"game": "setref", "channel": {"vocabulary": 5}}
    study = settings.ONE_ROUND | {"systems": ["no-ds"]}
    grids = {
        "sizes": {
            "seeds": [0, 1],
            "settings": {key: run[key] for key in run if key not in ("seed", "split_seed")},
            "grid": {"channel": {"length": [1, 2]}},
            "evaluations": [{"game": "concept"}],
        },
        "studies": {
            "command": "learn",
            "seeds": [0, 1],
            "settings": {key: study[key] for key in study if key != "seed"},
        },
    }
    found = {}
    for name, grid in grids.items():
        (file := root / f"{name}.toml").write_text(tomli_w.dumps(grid))
        found[name] = plain(signalry.sweep(file, root / "sweeps", workers=1))
    last = root / "sweeps" / found["sizes"]["runs"][-1]["path"]
    stop(3, signalry.train, last, config=shutil.copy(last / "config.toml", scratch))
    for table in (root / "sweeps").glob("sizes.sweep.*"):  # a stopped sweep has written none
        table.unlink()
    return found


def cli(*arguments):
    sys.argv = ["signalry", *map(str, arguments)]
    with redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit) as end:
        runpy.run_module("signalry", run_name="__main__")
    return end.value.code, output.getvalue(), "see above"


def unowned(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(scratch):
    torch.set_num_threads(1)
    write_data(MADE_IN)
    figures = {}
    for make in (make_runs, make_studies, make_served, make_sweeps):
        figures |= make(MADE_IN, scratch)
    with tarfile.open(released.FOLDERS, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        for path in sorted(MADE_IN.iterdir()):
            archive.add(path, path.name, filter=unowned)

    figures["program"] = {}
    for name, part in program.PARTS.items():
        (folder := scratch / f"program {name}").mkdir()
        figures["program"][name] = plain(part(folder))
    released.FIGURES.write_bytes(lzma.compress(json.dumps(figures, indent=1).encode()))

    record = {
        "signatures": surface.signatures(),
        "commands": surface.commands(cli),
        "recipes": surface.recipes(released.unpack(scratch / "recipes")),
        "outputs": surface.outputs(released.unpack(scratch / "outputs"), cli),
        "live": surface.live(released.unpack(scratch / "live")),
    }
    released.SURFACE.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    MADE_IN.mkdir()
    try:
        with TemporaryDirectory() as scratch:
            main(Path(scratch))
    finally:
        shutil.rmtree(MADE_IN)
