"""One game as it was played."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from signalry.records.files import Format, replacing

FORMAT = Format("trial", 1)


@dataclass(frozen=True)
class Trial:
    """Boards list the names of their items; targets and picks are positions on a board."""

    game: str
    concept: str
    seen: bool
    speaker: str
    listener: str
    speaker_board: list[str]
    speaker_targets: list[int]
    listener_board: list[str]
    listener_targets: list[int]
    message: list[int] | list[list[float]]
    message_log_probability: float | None
    picks: list[int]
    accuracy: float


def write_trials(path: Path, trials: Iterable[Trial]) -> None:
    """JSON Lines. Each line is stamped, so that files can be split and joined."""
    with replacing(path) as file:
        for trial in trials:
            file.write(json.dumps(vars(trial) | FORMAT.stamp).encode() + b"\n")
