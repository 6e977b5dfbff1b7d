"""Fetching one pinned version of KiloGram into the user's cache."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from signalry.core import SignalryError, progress_bar, write
from signalry.core.cache import cache_folder, filling
from signalry.core.files import PARTIAL
from signalry.worlds.downloads import download
from signalry.worlds.tangrams.kilogram import (
    DESCRIPTIONS,
    SPLIT,
    SPLIT_IN_REPOSITORY,
    SVGS,
    read_descriptions,
    svg_digest,
    svg_path,
)

COMMIT = "f2cd80201eedc5f4882bd88ba32de39195d9e9f3"
SOURCE = f"https://raw.githubusercontent.com/lil-lab/kilogram/{COMMIT}"
BLOB_IDS = {
    DESCRIPTIONS: "e3a7190e267f0a1420d43966ce6ed3dc5c62254e",
    SPLIT: "8b6ef97569b39715649fded8626b0d2b5187d63b",
}
_PLACES = {DESCRIPTIONS: f"dataset/{DESCRIPTIONS}", SPLIT: SPLIT_IN_REPOSITORY}
SVG_DIGEST = "c26d023236db95d5a66feb28eab95469607e00e29edfd8ec893f22e94899d6d0"
CONNECTIONS = 8

TERMS = """\
KiloGram is the work of Ji, Kojima, Rush, Suhr, Vong, Hawkins and Artzi (2022); please cite them.
Its descriptions were written by its crowd workers, and are under the MIT licence.
Its tangram images may be used for education and research only.
The full terms are at https://github.com/lil-lab/kilogram"""


def cached_kilogram() -> Path:
    """The folder that `fetch_kilogram` filled."""
    if not (folder := _folder()).is_dir():
        raise SignalryError(
            f"KiloGram is not in {folder.parent}; run `signalry fetch kilogram`, "
            "or pass --data with the folder of your own copy"
        )
    return folder


def fetch_kilogram(*, source: str = SOURCE) -> Path:
    """Downloads what the cache lacks from `source`, the URL of the repository's root.

    Files go to a temporary folder; the one returned appears only when all are verified.
    """
    folder = _folder()
    if _is_complete(folder):
        return folder
    partial = folder.with_name(folder.name + PARTIAL)
    with filling(folder):
        if not _is_complete(folder):  # another process may have just finished
            if folder.exists() and not partial.exists():
                folder.rename(partial)  # damaged since it was fetched
            _fill(partial, source.rstrip("/"))
            partial.rename(folder)
    return folder


def _folder() -> Path:
    return cache_folder() / f"kilogram-{COMMIT[:7]}"


def _is_complete(folder: Path) -> bool:
    with suppress(SignalryError):
        return all(_is_pinned(folder / name) for name in BLOB_IDS) and _has_pinned_svgs(folder)
    return False


def _is_pinned(path: Path) -> bool:
    with suppress(OSError):
        return _blob_id(path.read_bytes()) == BLOB_IDS[path.name]
    return False


def _has_pinned_svgs(folder: Path) -> bool:
    return svg_digest(folder, read_descriptions(folder / DESCRIPTIONS)) == SVG_DIGEST


def _blob_id(content: bytes) -> str:
    """As `git hash-object` prints it."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _fill(folder: Path, root: str) -> None:
    for name, blob_id in BLOB_IDS.items():
        if not _is_pinned(folder / name):
            content = _download(url := f"{root}/{_PLACES[name]}")
            if _blob_id(content) != blob_id:
                raise _wrong_checksum(url)
            write(folder / name, content)
    url = f"{root}/dataset/{SVGS}"
    svgs = [svg_path(folder, name) for name in read_descriptions(folder / DESCRIPTIONS)]
    kept = {path for path in svgs if path.exists()}
    _download_svgs([path for path in svgs if path not in kept], url)
    # One checksum covers all SVGs, so any file from an earlier attempt may be the bad one.
    if kept and not _has_pinned_svgs(folder):
        _download_svgs(sorted(kept), url)
    if not _has_pinned_svgs(folder):
        raise _wrong_checksum(f"{url}/")


def _download_svgs(paths: list[Path], url: str) -> None:
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        done = pool.map(lambda path: write(path, _download(f"{url}/{path.name}")), paths)
        with progress_bar("download tangrams", len(paths)) as bar:
            for count, _ in enumerate(done, 1):
                bar.reach(count)
    finally:
        pool.shutdown(cancel_futures=True)


def _download(url: str) -> bytes:
    content = BytesIO()
    download(url, content)
    return content.getvalue()


def _wrong_checksum(url: str) -> SignalryError:
    return SignalryError(
        f"{url} has the wrong checksum for KiloGram at {COMMIT[:7]}; "
        "fetch again, or pass --data with the folder of your own copy"
    )
