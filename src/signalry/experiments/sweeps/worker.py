"""A local worker: a job on each line of its input, and an answer on each line of its output."""

import json
import os
import sys
from queue import SimpleQueue
from threading import Thread

from signalry.experiments.sweeps.jobs import Job, attempt


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # so that nothing which a run prints is mistaken for an answer
    lines: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with os.fdopen(os.dup(0), "rb") as source:
            for line in source:
                lines.put(line)
        os._exit(0)  # the sweep is over or was killed; a run survives this at any moment

    Thread(target=listen, daemon=True).start()
    while True:
        job = Job.model_validate(json.loads(lines.get()))
        print(json.dumps(attempt(job)), file=answers, flush=True)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
