"""Checks the sbatch options that a user gives, and turns them into submitit's parameters."""

import os
import re
from collections.abc import Iterable, Mapping
from math import ceil
from pathlib import Path
from typing import Any

from signalry.core import SignalryError

LEAST_MINUTES = 5  # a task is requeued up to two and a half minutes before its limit
# The sweep sets these itself, or could not follow a job that had them.
_RESERVED = {
    *("array", "job-name", "output", "error", "open-mode", "signal", "requeue", "no-requeue"),
    *("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-gpu", "clusters"),
    *("wrap", "wait", "parsable", "quiet", "test-only"),
}
_VARIABLES = {"array": "array-inx", "mem": "mem-per-node", "time": "timelimit"}


def parameters(options: Mapping[str, Any], threads: int) -> dict[str, Any]:
    """For `SlurmExecutor.update_parameters`. sbatch itself judges the options that pass here."""
    if not isinstance(options, Mapping):
        raise SignalryError("slurm should be a dict of sbatch's options, like {'time': '4:00:00'}")
    given = dict(_checked(str(name), value) for name, value in options.items())
    if "time" not in given:
        raise SignalryError("--slurm needs a time limit for each run, like --slurm time=4:00:00")
    cores = str(given.pop("cpus-per-task", threads))
    if not re.fullmatch(r"[1-9][0-9]{0,5}", cores):
        raise SignalryError(f"--slurm cpus-per-task={cores:.60}: it should be a number of cores")
    return {
        "time": minutes(str(given.pop("time"))),
        "cpus_per_task": int(cores),
        "srun_args": [f"--cpus-per-task={cores}"],  # which some releases of srun do not inherit
        "wckey": None,  # submitit's own would be refused where keys are enforced
        "stderr_to_stdout": True,
        "additional_parameters": given | {"requeue": True},
    }


def kept_variables(options: Iterable[str]) -> dict[str, str]:
    """Those of SLURM's variables that sbatch should see.

    A user's defaults would win over the script, so they stay only where it gives no option. Others
    describe the allocation of a sweep that is itself inside a job, and would mislead srun.
    """
    names = (_VARIABLES.get(name, name) for name in (*options, *_RESERVED, "time"))
    overridden = {"SBATCH_" + name.upper().replace("-", "_") for name in names}
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("SBATCH_", "SLURM_CONF", "SLURM_JWT", "SUBMITIT_PREEMPT_SIGNAL"))
        and name not in overridden
    }


def minutes(time: str) -> int:
    """Reads sbatch's M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if found := re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,7}(?::[0-9]{1,4}){0,2})", time):
        parts = list(map(int, found[2].split(":")))
        units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
        seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
        if (total := int(found[1] or 0) * 24 * 60 + ceil(seconds / 60)) >= LEAST_MINUTES:
            return total
    raise SignalryError(
        f"--slurm time={time:.60}: it should be at least {LEAST_MINUTES} minutes, written as "
        "MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS"
    )


def check_folder(out: Path) -> None:
    """SLURM rewrites % and \\ in the path of a log, and a line break would end a directive."""
    if re.search(r"[%\\\x00-\x1f]", str(out)):
        raise SignalryError(
            f"SLURM cannot keep logs in {str(out)!r}; name a folder whose path has no %, "
            "backslash or line break"
        )


def _checked(written: str, value: Any) -> tuple[str, str | bool]:
    name = written.removeprefix("--").replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
        raise SignalryError(
            f"--slurm {written!r:.60} should be the long name of an sbatch option and its value, "
            "like partition=gpu"
        )
    if any(reserved.startswith(name) for reserved in _RESERVED):  # sbatch takes abbreviations
        raise SignalryError(
            f"--slurm {name}: a sweep cannot take this option, as it names and follows its own "
            "job, with one task for each run; leave it out"
        )
    if value is True:
        return name, True
    if value is False or not isinstance(value, str | int | float | Path):
        raise SignalryError(f"--slurm {name} = {value!r:.60}: give text, a number or True")
    if not re.fullmatch(r"[^\x00-\x1f]{1,1000}", str(value)):
        raise SignalryError(
            f"--slurm {name}: its value should be one line of 1 to 1,000 characters"
        )
    return name, str(value).replace("\\", "\\\\")  # sbatch reads escapes even between quotes
