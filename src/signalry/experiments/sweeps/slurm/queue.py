"""Asks SLURM about this user's jobs.

submitit would ask sacct, which needs an accounting database, and cannot list what is waiting.
"""

import os
import subprocess
from typing import NamedTuple

from signalry.core import SignalryError

LOST = ("BOOT_FAIL", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT")
ENDED = (*LOST, "CANCELLED", "COMPLETED", "DEADLINE")


class Entry(NamedTuple):
    id: str
    state: str
    reason: str


def queue() -> dict[tuple[str, int], Entry]:
    """Tasks by their job's name and their index. Ended ones stay listed for some minutes."""
    command = ["squeue", "--me", "--all", "--array", "--states=all", "--noheader"]
    # A user's own defaults for squeue could hide jobs.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    done = subprocess.run(
        [*command, "--format=%i|%T|%r|%K|%j"],
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
        start_new_session=True,  # Ctrl-C is for the sweep
    )
    if done.returncode:
        raise SignalryError(f"squeue failed: {' '.join(done.stderr.split())}")
    rows = (line.split("|", 4) for line in done.stdout.splitlines() if line.count("|") >= 4)
    return {
        (name, int(index) if index.isdigit() else 0): Entry(id, state, reason)
        for id, state, reason, index, name in rows
    }
