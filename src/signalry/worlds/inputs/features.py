"""A frozen backbone's features of images, each computed once and cached by the image's hash."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from signalry.core import SignalryError, progress_bar
from signalry.core.cache import cache_folder
from signalry.core.device import Machine
from signalry.worlds.inputs import images
from signalry.worlds.inputs.backbone import Backbone, identity
from signalry.worlds.inputs.images import Source

_VERSION = 1  # raise it when loading or encoding changes
_CPU_BATCH, _GPU_BATCH = 4, 64
_SAVE_EVERY = 64  # images
_TIMEOUT = 600  # seconds to wait for another process's write


def frozen_features(name: str, sources: Sequence[Source], device: torch.device) -> Tensor:
    """Returns (images, features). Only uncached images are encoded; interrupted work is kept."""
    key = hashlib.sha256(f"{_VERSION} {identity(name)}".encode()).hexdigest()[:32]
    path = cache_folder() / "features" / f"images-{key}.sqlite"
    digests = list(map(images.digest, sources))
    with _opened(path) as cache:

        def missing() -> dict[bytes, Source]:
            pairs = zip(digests, sources, strict=True)
            return {digest: source for digest, source in pairs if _cached(cache, digest) is None}

        if missing():
            # Runs that start together take turns, so that only the first does the work.
            with FileLock(path.with_suffix(".lock")):
                if wanted := missing():
                    _fill(cache, name, wanted, device)
        features = np.empty((len(digests), len(_cached(cache, digests[0]) or b"") // 4), np.float32)
        for row, digest in zip(features, digests, strict=True):
            row[:] = np.frombuffer(_cached(cache, digest) or b"", "<f4")
    return torch.from_numpy(features)


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=_TIMEOUT)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, vector)")
            yield cache
    except (OSError, sqlite3.Error) as error:
        raise SignalryError(
            f"cannot use the cache {path}: {error}; remove that file, or set SIGNALRY_CACHE to "
            "another folder"
        ) from error


def _cached(cache: sqlite3.Connection, digest: bytes) -> bytes | None:
    row = cache.execute("SELECT vector FROM features WHERE image = ?", [digest]).fetchone()
    return row[0] if row else None


def _fill(
    cache: sqlite3.Connection, name: str, wanted: dict[bytes, Source], device: torch.device
) -> None:
    digests, sources = list(wanted), list(wanted.values())
    images.check(sources)
    machine = Machine.choose(str(device), "auto", large=True)
    backbone = Backbone(name).to(device)
    with progress_bar("encode images", len(sources)) as bar, torch.no_grad(), machine.autocast():
        for start in range(0, len(sources), _SAVE_EVERY):
            part = slice(start, start + _SAVE_EVERY)
            vectors = _encode(backbone, sources[part], device).astype("<f4")
            if not np.isfinite(vectors).all():
                raise SignalryError(f"backbone = {name!r} gives NaN or infinite features")
            with cache:
                rows = zip(digests[part], map(bytes, vectors), strict=True)
                cache.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)
            bar.reach(start + len(vectors))


def _encode(backbone: Backbone, sources: Sequence[Source], device: torch.device) -> np.ndarray:
    size = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
    squares = images.map_in_threads(lambda source: images.letterbox(source, backbone.side), sources)
    # Rounding can depend on a batch's size, and features must not depend on what was cached.
    squares += squares[:1] * (-len(squares) % size)
    batches = (squares[start : start + size] for start in range(0, len(squares), size))
    vectors = torch.cat([backbone(images.stacked(batch, device)).float() for batch in batches])
    return vectors[: len(sources)].cpu().numpy()
