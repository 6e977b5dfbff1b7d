"""What commit 74317ca (release 0.1.0) wrote and gave, for later releases to be held to.

The code here uses the public surface alone. `make.py` wrote the three files of data.
"""

import io
import json
import lzma
import tarfile
from functools import cache
from pathlib import Path

FOLDERS = Path(__file__).with_name("folders.tar.xz")
FIGURES = Path(__file__).with_name("figures.json.xz")
SURFACE = Path(__file__).with_name("surface.json")
MADE_IN = Path("/tmp/released")


@cache
def figures():
    return json.loads(lzma.decompress(FIGURES.read_bytes()))


@cache
def _archive():
    return lzma.decompress(FOLDERS.read_bytes())


def unpack(root):
    with tarfile.open(fileobj=io.BytesIO(_archive())) as archive:
        archive.extractall(root, filter="data")
    for config in root.glob("*/config.toml"):
        config.write_text(config.read_text().replace(str(MADE_IN), root.as_posix()))
    return root
