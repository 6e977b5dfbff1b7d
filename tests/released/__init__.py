"""Folders that each release wrote, and what it read from them. `make.py` writes both."""

import io
import json
import lzma
import tarfile
from functools import cache
from pathlib import Path

FIRST, SECOND = RELEASES = ("74317ca", "e9a1ab9")
MADE_IN = Path("/tmp/released")


def folders_file(release):
    return Path(__file__).with_name(f"{release}.tar.xz")


def figures_file(release):
    return Path(__file__).with_name(f"{release}.json.xz")


@cache
def figures(release):
    return json.loads(lzma.decompress(figures_file(release).read_bytes()))


@cache
def _archive(release):
    return lzma.decompress(folders_file(release).read_bytes())


def unpack(root, release=FIRST):
    with tarfile.open(fileobj=io.BytesIO(_archive(release))) as archive:
        archive.extractall(root, filter="data")
    for config in root.rglob("config.toml"):
        config.write_text(config.read_text().replace(str(MADE_IN), root.as_posix()))
    return root
