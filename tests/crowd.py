"""A server in its own process, and many simulated players who use it as the game page does."""

import asyncio
import json
import random
import re
import signal
import subprocess
import sys
import time

_DESCRIPTIONS = [
    f"{start} {colour} {shape}"
    for start in ("the", "a small", "pick the one that looks like a")
    for colour in ("red", "blue", "green", "yellow", "white", "gray")
    for shape in ("circle", "square", "triangle", "ellipse", "rectangle")
]


def _description(rng):
    """One in twenty has a slip of the finger, and so a word that no model has met."""
    slip = "".join(rng.choices("etaoinshrdl", k=3)) if rng.random() < 0.05 else ""
    return rng.choice(_DESCRIPTIONS) + slip


class Server:
    def __init__(self, *arguments, program=("-m", "signalry")):
        self._command = [sys.executable, *program, "serve", *map(str, arguments)]
        self.port = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.kill()

    def start(self):
        """At the same port as before, if it has run already."""
        command = [*self._command, "--port", str(self.port)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        told = ""
        for line in self.process.stderr:
            told += line
            if link := re.search(r"http://127\.0\.0\.1:(\d+)/researcher#(.+)", line):
                self.port, self.token = int(link[1]), link[2]
                return
        raise RuntimeError(told)

    def kill(self):
        """With SIGKILL. Returns what it has complained of."""
        self.process.kill()
        return self.process.communicate()[1]

    def stop(self):
        """As Ctrl-C does. Returns what it has complained of."""
        self.process.send_signal(signal.SIGINT)
        return self.process.communicate(timeout=60)[1]


class Connection:
    """Bare HTTP, since a client library would take more of the machine than the server."""

    def __init__(self, port, key=""):
        self.port, self.key, self._streams = port, key, None

    async def ask(self, path, body=None):
        if self._streams is None:
            self._streams = await asyncio.open_connection("127.0.0.1", self.port)
        reader, writer = self._streams
        content = b"" if body is None else json.dumps(body).encode()
        head = (
            f"{'GET' if body is None else 'POST'} /api/{path} HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self.key}\r\nContent-Length: {len(content)}\r\n\r\n"
        )
        writer.write(head.encode() + content)
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)", head)
        return int(head.split()[1]), await reader.readexactly(int(length[1]) if length else 0)

    def close(self):
        if self._streams:
            self._streams[1].close()
        self._streams = None


class Crowd:
    """Each player makes a move about every `pause` seconds, and then asks for the next trial."""

    def __init__(self, port, players, pause):
        self._port, self._players, self._pause = port, players, pause
        self.acknowledged = {}  # each trial's outcome, as the player was told it
        self.finished = [0] * players  # trials, for each player
        self.seconds = []  # of each reply
        self.errors = []
        self.outages = 0

    async def __aenter__(self):
        self._stopping = False
        self._tasks = [asyncio.create_task(self.play(number)) for number in range(self._players)]
        return self

    async def __aexit__(self, failure, *_):
        self._stopping = True
        for task in self._tasks if failure else []:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=bool(failure))

    async def everyone_plays(self, trials):
        wanted = [done + trials for done in self.finished]
        async with asyncio.timeout(120):
            while not self.errors and any(map(int.__lt__, self.finished, wanted)):
                await asyncio.sleep(0.05)

    async def play(self, number):
        rng, connection = random.Random(number), Connection(self._port)
        try:
            await asyncio.sleep(rng.uniform(0, self._pause))
            joining = {"consent": True, "participant": f"worker-{number}"}
            connection.key = (await self._ask(connection, "join", joining))["key"]
            trial = {"id": None}
            while not self._stopping:
                began = time.perf_counter()
                trial = (await self._ask(connection, "next", {"after": trial["id"]}))["trial"]
                # Slow replies shorten the pause, so they do not lighten the load.
                await asyncio.sleep(
                    rng.uniform(0.5, 1.5) * self._pause - (time.perf_counter() - began)
                )
                move = "pick", {"trial": trial["id"], "picks": [rng.randrange(10)]}
                if trial["role"] == "speaker":
                    move = "say", {"trial": trial["id"], "message": _description(rng)}
                outcome = (await self._ask(connection, *move))["trial"]["outcome"]
                if outcome not in ("success", "failure"):
                    raise RuntimeError(f"a trial ended in {outcome}")
                self.acknowledged[trial["id"]] = outcome
                self.finished[number] += 1
        except (RuntimeError, KeyError) as error:
            self.errors.append(repr(error))
        finally:
            connection.close()

    async def _ask(self, connection, path, body):
        """Like the page, it sends the same request again until there is a reply."""
        while True:
            began = time.perf_counter()
            try:
                status, content = await connection.ask(path, body)
            except (OSError, asyncio.IncompleteReadError):
                self.outages += 1
                connection.close()
                await asyncio.sleep(0.5)
                continue
            self.seconds.append(time.perf_counter() - began)
            if status != 200:
                raise RuntimeError(f"{path}: {status} {content}")
            return json.loads(content)
