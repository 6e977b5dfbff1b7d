"""Runs `signalry advance` for the researcher's page.

It runs in a separate process, so that it cannot stall play or crash the server.
"""

import asyncio
import os
import sys
from contextlib import suppress
from http import HTTPStatus

from signalry.core import SignalryError
from signalry.core.processes import import_paths, pack
from signalry.live.guards import RequestError
from signalry.live.opening import ServedExperiment

_NICENESS = 10
_PROGRAM = """
import sys, signalry.cli.app, signalry.core.processes
signalry.core.processes.unpack(sys.stdin.buffer.read())
signalry.cli.app.main()
"""


class TrainingProcess:
    def __init__(self, served: ServedExperiment) -> None:
        self._served, self._study = served, served.path.resolve()
        self._task: asyncio.Task[None] | None = None
        self.status = {"state": "idle", "note": ""}

    def start(self) -> None:
        if self._task and not self._task.done():
            raise RequestError(HTTPStatus.CONFLICT, "Training is already under way.")
        self.status = {"state": "running", "note": ""}
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            objects = pack(
                self._served.study and [self._served.study.world, self._served.study.game]
            )
            process = await asyncio.create_subprocess_exec(
                # -P keeps files in the working folder from standing in for libraries.
                *(sys.executable, "-P", "-c", _PROGRAM, "advance", self._study),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.PIPE,
                env=os.environ | self._served.environment | import_paths(),
            )
        except (OSError, SignalryError) as error:
            self.status = {"state": "failed", "note": str(error)}
            return
        with suppress(AttributeError, OSError):  # Windows has no such call
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
        try:
            assert process.stdin is not None
            assert process.stderr is not None
            process.stdin.write(objects)
            process.stdin.close()
            while output := await process.stderr.read(2**16):
                if lines := output.decode(errors="replace").strip().splitlines():
                    self.status["note"] = lines[-1].removeprefix("signalry: ")
            code = await process.wait()
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if code < 0:
            self.status["note"] = f"it was killed by signal {-code}; memory may have run out"
        self.status["state"] = "failed" if code else "done"
