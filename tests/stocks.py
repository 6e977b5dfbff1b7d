"""Small folders of images, copies of CUB and backbones, made on the spot; and a server."""

import json
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import torch
from PIL import Image

from signalry.core import merge
from support import TINY

SPECIES = (1, 2, 100, 101, 150, 151, 200)
ATTRIBUTES = 6
SMALL = merge(TINY, {"set_size": 2})
PIXELS = merge(SMALL, {"agents": {"encoder": "glance"}})


def write_images(folder, count, seed):
    """Noise around one colour, which is the class's."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    colour = rng.integers(0, 200, 3)
    for number in range(count):
        pixels = (colour + rng.integers(0, 50, (10, 12, 3))).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")


def write_folder(folder, classes=6, count=8):
    for number in range(classes):
        write_images(folder / f"class {number}", count, number)
    return folder


def bits(number):
    return [number >> place & 1 for place in range(ATTRIBUTES)]


def write_birds(folder, count=14):
    """A subset in the official layout. Class n has `bits(n)`, and image n too, by its own id."""
    root = folder / "CUB_200_2011"
    (root / "attributes").mkdir(parents=True)
    images = {}
    for label in SPECIES:
        write_images(root / "images" / f"{label:03}.Bird", count, label)
        images |= {20 * label + n: (label, f"{label:03}.Bird/{n}.png") for n in range(count)}
    files = {
        "images.txt": [f"{image} {file}" for image, (_, file) in images.items()],
        "image_class_labels.txt": [f"{image} {label}" for image, (label, _) in images.items()],
        "classes.txt": [f"{label} {label:03}.Bird" for label in range(1, 201)],
        "../attributes.txt": [f"{n} has_part::{n}" for n in range(1, ATTRIBUTES + 1)],
        "attributes/class_attribute_labels_continuous.txt": [
            " ".join(str(50.0 + bit / 10) for bit in bits(label)) for label in range(1, 201)
        ],
        "attributes/image_attribute_labels.txt": [
            f"{image} {place} {bit} 3 {'0  ' * (image % 7 == 0)}1.509"  # the official quirk
            for image in images
            for place, bit in enumerate(bits(image), 1)
        ],
    }
    for name, lines in files.items():
        (root / name).write_text("\n".join(lines) + "\n")
    return folder


def write_backbone(folder, seed=0):
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(seed)
    sizes = {"embedding_size": 4, "hidden_sizes": [12], "depths": [1], "layer_type": "basic"}
    ResNetModel(ResNetConfig(**sizes)).save_pretrained(folder)
    inputs = {"size": 16, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(inputs))
    return folder


@contextmanager
def serving(folder):
    """Lends the folder's local URL, and the names of the files that are asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def send_head(self):
            asked.append(self.path.rpartition("/")[2])
            return super().send_head()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        Thread(target=http.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}", asked
        finally:
            http.shutdown()
