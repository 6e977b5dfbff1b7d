"""Runs the `signalry` command in a process of its own, and measures it."""

import json
import os
import subprocess
import sys
import time


def signalry(*arguments):
    """The command's JSON output, its seconds, and its peak memory in GB."""
    command = [sys.executable, "-m", "signalry", *map(str, arguments), "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return json.loads(output), time.perf_counter() - start, peak / 1e9
