"""Runs the `signalry` command in a process of its own, and measures it."""

import json
import os
import subprocess
import sys
import time
from tempfile import TemporaryFile
from typing import NamedTuple


class Usage(NamedTuple):
    output: bytes
    seconds: float
    cpu_seconds: float
    gigabytes: float  # of memory, at its peak


def signalry(*arguments):
    """The command's JSON output, its seconds, and its peak memory in GB."""
    used = python("-m", "signalry", *arguments, "--json")
    return json.loads(used.output), used.seconds, used.gigabytes


def python(*arguments, status=0, **where):
    """`status` is the one that it must exit with. `where` may give its `cwd` and `env`."""
    command = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    with TemporaryFile() as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, **where) as process:
            output = process.stdout.read()
            _, ended, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(ended) != status:
            errors.seek(0)
            sys.exit(f"{errors.read().decode()}failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(output, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9)
