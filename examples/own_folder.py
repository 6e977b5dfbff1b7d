"""A folder of images as a world: one subfolder for each class, and no code.

    python examples/own_folder.py OUT

This draws ten classes of flags into OUT/flags, and then does what this command does:

    signalry train --world folder --data OUT/flags --out OUT/run --steps 150 ...

Photographs need none of the other settings. These plain pictures do without a pretrained
backbone, so nothing is downloaded.
"""

import random
import sys
from itertools import combinations
from pathlib import Path

from PIL import Image, ImageDraw

import signalry

out = Path(sys.argv[1])
random.seed(0)
for top, bottom in combinations(["red", "green", "blue", "yellow", "white"], 2):
    folder = out / "flags" / f"{top} over {bottom}"
    folder.mkdir(parents=True)
    for number in range(20):
        flag = Image.new("RGB", (48, 32), top)
        ImageDraw.Draw(flag).rectangle((0, random.randint(10, 22), 48, 32), bottom)
        flag.save(folder / f"{number}.png")

run = signalry.train(
    out / "run",
    world="folder",
    data=out / "flags",
    set_size=2,
    steps=150,
    agents={"encoder": "glance"},
    training={"batch": 16},
)
print(f"seen {run.results.accuracy.seen:.0%}, unseen {run.results.accuracy.unseen:.0%}")
