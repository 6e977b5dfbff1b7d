"""Servers and players for the tests of live play."""

import threading
import time
from contextlib import contextmanager
from socket import create_server

import uvicorn
from fastapi.testclient import TestClient

from signalry.core import merge
from signalry.live import study_host
from signalry.live.app import create_app
from signalry.live.opening import opened
from signalry.records.live import digest
from signalry.store.database import parse_address

study_host._DRAWN_AT_START = 8  # drawing thousands takes seconds of every start

TOKEN = "the-researchers-token"
SMALL_STUDY = {
    "systems": ["full", "baseline"],
    "learning": {"epochs": 2, "least_updates": 4, "batch": 32},
    "sampling": {"candidates": 3, "max_tokens": 5},
    "schedule": {"seed_trials": 20, "validation_trials": 20},
}
SHORT = {"trials": 8, "attention_checks": 0, "test_share": 0.0}
AWKWARD = [
    "<img src=x onerror=alert(1)>",
    '=HYPERLINK("http://x","a;b,c")',
    "小狗 🐕‍🦺 كلب \\u0041 '; DROP TABLE players; --",
]


class Clock:
    """Stands still, so that nothing runs out unless a test says so."""

    def __init__(self):
        self.now = time.time()

    def __call__(self):
        return self.now


@contextmanager
def served_at(path, database=None, **settings):
    address = database and parse_address(database)
    with opened(path, address, None, merge({"live": SHORT}, settings)) as served:
        yield served


class Site:
    """A server in this process, with a clock that the test moves."""

    def __init__(self, served, client, clock):
        self.served, self.store, self.client, self.clock = served, served.store, client, clock

    def join(self, participant=None, **more):
        reply = self.client.post(
            "/api/join", json={"consent": True, "participant": participant, **more}
        )
        assert reply.status_code == 200, reply.text
        return Person(self, reply.json()["key"])

    def seated(self, participant=None, **more):
        """A player who has done the practice trial."""
        person = self.join(participant, **more)
        person.next()
        person.move()
        person.next()
        return person

    def seated_as(self, role):
        """A player whose first block or game is in this role."""
        while (person := self.seated()).trial["role"] != role:
            self.store.forget(person.name)
        return person

    def pair(self, *participants):
        first, second = map(self.seated, participants or (None, None))
        for person in (first, second):
            person.next()
        first.look()
        return sorted((first, second), key=lambda one: one.trial["role"] != "speaker")

    def wait(self, seconds, *present):
        """Time passes while the pages of those who are `present` keep calling."""
        while seconds > 0:
            self.clock.now += min(seconds, 5)
            seconds -= 5
            for person in present:
                person.look()

    def researcher(self, path, body=None, token=TOKEN):
        method, headers = "GET" if body is None else "POST", {"Authorization": f"Bearer {token}"}
        return self.client.request(method, f"/api/researcher/{path}", json=body, headers=headers)

    def follow(self, round):
        eventually(lambda: self.researcher("overview").json()["serving"] == round)

    def games(self):
        return [t for t in self.store.trials() if "instructions" not in (t.speaker, t.listener)]


class Person:
    def __init__(self, site, key):
        self.site, self.key, self.view = site, key, None

    @property
    def trial(self):
        return self.view.get("trial")

    @property
    def name(self):
        return self.site.client.app.state.sessions.registry.with_key(digest(self.key)).id

    @property
    def truth(self):
        """What only the server knows of the current trial."""
        return self.site.store.trials_by_id([self.trial["id"]])[0]

    def ask(self, path, body=None):
        self.site.clock.now += 0.1  # nobody is faster
        method, headers = "GET" if body is None else "POST", {"Authorization": f"Bearer {self.key}"}
        return self.site.client.request(method, f"/api/{path}", json=body, headers=headers)

    def do(self, path, body=None):
        reply = self.ask(path, body)
        assert reply.status_code == 200, reply.text
        self.view = reply.json()
        return self.view

    def look(self):
        return self.do("view")

    def next(self):
        return self.do("next", {"after": self.view and self.trial and self.trial["id"]})

    def move(self, *, well=True, message=None):
        truth = self.truth
        if self.trial["role"] == "speaker":
            return self.do("say", {"trial": truth.id, "message": message or truth.layout.concept})
        size = len(truth.layout.listener_board)
        picks = [(place + (not well)) % size for place in truth.layout.listener_targets]
        return self.do("pick", {"trial": truth.id, "picks": picks})

    def reach(self, role):
        while self.trial["role"] != role:
            self.move()
            self.next()
        return self

    def play(self, trials, **how):
        for _ in range(trials):
            self.move(**how)
            self.next()
        return self

    def finish(self, **how):
        while self.view["stage"] != "over":
            self.move(**how)
            self.next()
        return self


def play_together(pair, trials, **how):
    for _ in range(trials):
        for person in sorted(pair, key=lambda one: one.look()["trial"]["role"] != "speaker"):
            person.move(**how)
        for person in pair:
            person.next()
        pair[0].look()


@contextmanager
def site_at(path, database=None, clock=None, **settings):
    with served_at(path, database, **settings) as served, site_of(served, clock) as site:
        yield site


@contextmanager
def site_of(served, clock=None):
    clock = clock or Clock()
    with TestClient(create_app(served, TOKEN, clock)) as client:
        yield Site(served, client, clock)


@contextmanager
def listening(served, clock=time.time, port=0):
    """The link to a server in this process, for a browser."""
    app = create_app(served, TOKEN, clock)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
    with create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        link = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield link
        finally:
            server.should_exit = True
            thread.join()


def eventually(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
