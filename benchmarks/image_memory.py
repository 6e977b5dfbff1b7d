"""A run's peak memory on a folder of images, and on one ten times the size.

    python benchmarks/image_memory.py [--images 2000]

Each run starts with an empty cache, so it encodes every image, trains and tests. The backbone is
a small untrained ResNet, whose features are as long as DINOv2-small's. The baselines are the bytes
of those features, and of the decoded images.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from measure import signalry
from PIL import Image

CLASSES, SIDE, FEATURES = 50, 128, 384
SETTINGS = ["--world=folder", "--recipe=fast", "--steps=50", "--set=evaluation.messages=6000"]


def write_backbone(folder):
    from transformers import ResNetConfig, ResNetModel

    sizes = {"embedding_size": 8, "hidden_sizes": [8, 8, FEATURES], "depths": [1, 1, 1]}
    ResNetModel(ResNetConfig(**sizes)).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 32}))


def write_images(folder, numbers):
    for number in numbers:
        path = folder / f"class {number % CLASSES}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        colours = np.random.default_rng(number).integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(colours).resize((SIDE, SIDE), Image.Resampling.NEAREST).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=2000)
    few = parser.parse_args().images
    peaks = []
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_backbone(root / "model")
        for added in (range(few), range(few, 10 * few)):
            write_images(root / "images", added)
            os.environ["SIGNALRY_CACHE"] = str(root / f"cache-{added.stop}")
            paths = ["--data", root / "images", "--out", root / f"run-{added.stop}"]
            peaks.append(signalry("train", *SETTINGS, *paths, f"--set=backbone={root}/model")[2])
            print(f"{added.stop:,} images: {1000 * peaks[-1]:.0f} MB", flush=True)
    each = (peaks[1] - peaks[0]) * 1e9 / (9 * few)
    print(
        f"{peaks[1] / peaks[0]:.2f} times the memory. Each added image takes {each:,.0f} bytes; "
        f"its features are {4 * FEATURES:,}, and its pixels {3 * SIDE**2:,}."
    )


if __name__ == "__main__":
    main()
