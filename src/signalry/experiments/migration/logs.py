"""The TensorBoard logs of earlier releases, which were named as anybody's are."""

import re
from collections.abc import Iterator
from pathlib import Path

from signalry.core import reading


def unmarked_logs(folder: Path) -> Iterator[Path]:
    """Unlike the logs of a user's own writer, they begin with the settings."""
    for path in sorted(folder.glob("tensorboard/*")):
        if path.is_file() and re.fullmatch(r"events\.out\.tfevents\.\d+\..+\.\d+\.\d+", path.name):
            with reading(path, "a TensorBoard log"), path.open("rb") as file:
                beginning = file.read(4096)
            if b"settings/text_summary" in beginning:
                yield path
