"""Archives small folders of a release, with what that release reads from them.

Run it once for each release, with that release's source:

    git worktree add ../release COMMIT
    PYTHONPATH=../release/src:tests python -m released.make COMMIT
"""

import json
import lzma
import shutil
import sys
import tarfile
from contextlib import suppress
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w
import torch
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_post_hook

import released
import signalry
from released import MADE_IN, playing, reading, settings
from released.comparing import plain
from released.playing import Player

SITTING = {"trials": 8, "speaker_seconds": 600, "trial_seconds": 900}


def write_data(root):
    kinds = product(("clay", "glass", "wood"), ("cup", "jug", "bowl"), ("plain", "painted"))
    rows = [f"item {n},{','.join(kind)}" for n, kind in enumerate(list(kinds) * 2)]
    (root / "items.csv").write_text("\n".join(["name,material,form,description", *rows]) + "\n")
    rows = [",".join(kind) for kind in product("abc", "defg", "hijkl")]
    (root / "kinds.csv").write_text("\n".join(["first,second,third", *rows]) + "\n")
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
    for name, given in settings.runs(root).items():
        path = signalry.train(root / name, **given).path
        found[name] = {
            "read": reading.of_run(path),
            "networks": reading.of_networks(path),
            "split": reading.of_split(path),
        }
    stop(3, signalry.train, root / "stopped-run", **settings.runs(root)["table-ref"])
    return found | {"stopped-run": plain(signalry.Run(root / "stopped-run").history)}


def make_studies(root, scratch):
    found = {}
    for name, given in settings.studies(root).items():
        path = signalry.learn(root / name, **given).path
        found[name] = {
            "read": reading.of_study(path),
            "split": reading.of_split(path),
            "exports": reading.of_exports(path, scratch / name, refbank=name == "ref-study"),
        }
    stop(7, signalry.learn, root / "stopped-study", **settings.studies(root)["ref-study"])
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

    path, live = root / "served-study", SITTING | {"pairs": 1, "test_share": 0.3, "tolerance": 1}
    playing.visit(
        path, lambda web: playing.play_together(web, "cy", "di"), live=live, **settings.SERVED_STUDY
    )
    playing.visit(path, first_round, live={"pairs": 0})
    signalry.advance(path)
    found = {"key": playing.visit(path, last_sitting)}
    copy = shutil.copytree(path, scratch / "served")
    found |= {"read": reading.of_study(copy), "split": reading.of_split(copy)}
    found["exports"] = reading.of_exports(copy, scratch / "exported", refbank=True)
    found["sitting"] = playing.visit(copy, lambda web: playing.go_on(web, found["key"]))
    return {"served-study": found}


def make_sweeps(root, scratch):
    def unseeded(given):
        return {key: value for key, value in given.items() if not key.endswith("seed")}

    run = unseeded(settings.run(world="attributes", values=3, game="setref"))
    run["channel"] = {"vocabulary": 5}
    grids = {
        "sizes": {
            "settings": run,
            "grid": {"channel": {"length": [1, 2]}},
            "evaluations": [{"game": "concept"}],
        },
        "studies": {"command": "learn", "settings": unseeded(settings.STUDY)},
    }
    found = {}
    for name, grid in grids.items():
        (file := root / f"{name}.toml").write_text(tomli_w.dumps({"seeds": [0, 1]} | grid))
        found[name] = plain(signalry.sweep(file, root / "sweeps", workers=1))
    return found


def unowned(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(release, scratch):
    torch.set_num_threads(1)
    write_data(MADE_IN)
    figures = {}
    for make in (make_runs, make_studies, make_served, make_sweeps):
        figures |= make(MADE_IN, scratch)
    with tarfile.open(released.folders_file(release), "w:xz", preset=9) as archive:
        for path in sorted(MADE_IN.iterdir()):
            archive.add(path, path.name, filter=unowned)
    released.figures_file(release).write_bytes(lzma.compress(json.dumps(figures).encode()))


if __name__ == "__main__":
    MADE_IN.mkdir()
    try:
        with TemporaryDirectory() as scratch:
            main(sys.argv[1], Path(scratch))
    finally:
        shutil.rmtree(MADE_IN)
