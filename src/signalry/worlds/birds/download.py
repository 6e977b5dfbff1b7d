"""Fetching CUB-200-2011's archive, and unpacking it or a user's copy into the cache."""

import gzip
import hashlib
import shutil
import tarfile
import zlib
from collections.abc import Callable
from io import BufferedWriter, FileIO
from pathlib import Path, PureWindowsPath
from typing import Any

from signalry.core import SignalryError, progress_bar, reading
from signalry.core.cache import cache_folder, filling
from signalry.core.files import PARTIAL
from signalry.worlds.downloads import download

FOLDER = "CUB_200_2011"
URL = f"https://data.caltech.edu/records/65de6-vp158/files/{FOLDER}.tgz"
BYTES = 1_150_585_339
MD5 = "97eceeb196236b17998738112f37df78"
MAX_UNPACKED_BYTES = 20 * 10**9  # the official archive holds about 1.2 GB
MAX_MEMBERS = 500_000
_MOST_PADDING = 2**24

TERMS = """\
CUB-200-2011 is the work of Wah, Branson, Welinder, Perona and Belongie (2011); please cite them.
Its attributes were labelled by its crowd workers, and its photographs belong to their makers.
It may be used for non-commercial research and education only."""


def cached_birds() -> Path:
    """The folder that `fetch_birds` filled."""
    if not (folder := _folder(MD5)).is_dir():
        raise SignalryError(
            f"the birds are not in {folder.parent}; run `signalry fetch birds`, or pass --data "
            f"with your own {FOLDER} folder or archive"
        )
    return folder


def fetch_birds() -> Path:
    """Returns the unpacked folder, which appears only once it is verified and complete."""
    folder = _folder(MD5)
    archive = folder.with_suffix(".tgz")
    with filling(folder):
        if not folder.is_dir():
            try:
                if not (archive.is_file() and _md5(archive) == MD5):
                    _download(archive)
            except BaseException:
                archive.unlink(missing_ok=True)
                raise
            _unpack(archive, folder)
            archive.unlink()
    return folder


def unpacked(archive: Path) -> Path:
    """Unpacks a user's tar archive, once. Any checksum is accepted, since it may be a subset."""
    folder = _folder(_md5(archive))
    with filling(folder):
        if not folder.is_dir():
            _unpack(archive, folder)
    return folder


def _folder(md5: str) -> Path:
    return cache_folder() / f"birds-{md5[:16]}"


def _md5(path: Path) -> str:
    with reading(path, "an archive"), path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


class _Counted(BufferedWriter):
    def __init__(self, path: Path, reach: Callable[[int], None]) -> None:
        super().__init__(FileIO(path, "w"))
        self._reach = reach

    def write(self, content: Any, /) -> int:
        if (done := self.tell() + len(content)) > BYTES:
            raise _wrong_checksum(f"it is longer than {BYTES:,} bytes")
        self._reach(done // 10**6)
        return super().write(content)


def _download(archive: Path) -> None:
    with progress_bar("download MB", BYTES // 10**6) as bar, _Counted(archive, bar.reach) as file:
        download(URL, file, chunk_size=2**20)
    if (found := _md5(archive)) != MD5:
        raise _wrong_checksum(f"its MD5 is {found}, not {MD5}")


def _wrong_checksum(detail: str) -> SignalryError:
    return SignalryError(
        f"{URL} has the wrong checksum: {detail}; fetch again, or pass --data with your own copy"
    )


def _unpack(archive: Path, folder: Path) -> None:
    """Only plain files are made, with no links, owners or modes, and only inside `folder`."""
    partial = folder.with_suffix(PARTIAL)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        with (
            progress_bar("unpack MB", archive.stat().st_size // 10**6) as bar,
            archive.open("rb") as file,
            tarfile.open(fileobj=file) as tar,
        ):
            size = 0
            for count, member in enumerate(tar, 1):
                size += member.size
                if count > MAX_MEMBERS or size > MAX_UNPACKED_BYTES:
                    raise SignalryError(
                        f"{archive} holds over {MAX_MEMBERS:,} files or "
                        f"{MAX_UNPACKED_BYTES // 10**9} GB, which {FOLDER} does not"
                    )
                target = partial.joinpath(*_safe_parts(member, archive))
                if content := tar.extractfile(member):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as out:
                        shutil.copyfileobj(content, out)
                bar.reach(file.tell() // 10**6)
            # A compressed stream's checksum follows the last member, where tarfile stops.
            tar.fileobj.read(_MOST_PADDING)
        partial.rename(folder)
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SignalryError(
            f"{archive} is not a whole tar archive ({str(error).splitlines()[0].rstrip(':')}); "
            "download it again, or unpack it yourself and name the folder"
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _safe_parts(member: tarfile.TarInfo, archive: Path) -> tuple[str, ...]:
    """Not tarfile's `data` filter, which Debian 12's Python 3.11.2 lacks."""
    path = PureWindowsPath(member.name)  # which knows both separators, and drives
    if path.anchor or ".." in path.parts or ":" in member.name:
        fault = "would lie outside the archive's folder"
    elif not (member.isfile() or member.isdir()):
        fault = "is a link or a device, which could lead outside the archive's folder"
    else:
        return path.parts
    raise SignalryError(f"{archive}: {member.name!r:.200} {fault}; do not use this archive")
