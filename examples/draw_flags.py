"""Draws a small folder of images, with one subfolder for each class, to try a world on.

python examples/draw_flags.py flags
signalry train --config examples/own_folder.toml --data flags --out runs/flags
"""

import random
import sys
from itertools import combinations, islice
from pathlib import Path

from PIL import Image, ImageDraw

random.seed(0)
for top, bottom in islice(combinations(["red", "green", "blue", "yellow", "white"], 2), 8):
    folder = Path(sys.argv[1], f"{top} over {bottom}")
    folder.mkdir(parents=True, exist_ok=True)
    for number, edge in enumerate(random.sample(range(10, 23), 8)):
        flag = Image.new("RGB", (48, 32), top)
        ImageDraw.Draw(flag).rectangle((0, edge, 48, 32), bottom)
        flag.save(folder / f"{number}.png")
