"""A server in this process, and people who play on it over HTTP."""

import base64
import io
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, suppress
from threading import Event
from unittest.mock import patch

import httpx
from PIL import Image, ImageStat

import signalry

TOKEN = "the-researchers-token"
_WORDS = ("red circle", "a blue square", "green", "the yellow triangle")


def visit(source, visitor, **settings):
    """Serves `source` until `visitor(client)` returns, and then stops as by Ctrl-C."""
    told, ended = io.StringIO(), Event()

    def come():
        while not (link := re.search(r"http://127\.0\.0\.1:\d+(?=/)", told.getvalue())):
            if ended.wait(0.01):
                return None
        try:
            with httpx.Client(base_url=link[0], timeout=60, trust_env=False, verify=False) as web:
                web.get("/api/about")
                return visitor(web)
        finally:
            if not ended.is_set():
                os.kill(os.getpid(), signal.SIGINT)

    with ThreadPoolExecutor(1) as pool, patch.dict(os.environ, SIGNALRY_TOKEN=TOKEN):
        outcome = pool.submit(come)
        try:
            with redirect_stderr(told), suppress(KeyboardInterrupt):
                signalry.serve(source, port=0, **settings)
        finally:
            ended.set()
    return outcome.result()


def ask(web, key, route, body=None):
    method, headers = "GET" if body is None else "POST", {"Authorization": f"Bearer {key}"}
    reply = web.request(method, f"/api/{route}", json=body, headers=headers)
    assert reply.is_success, reply.text
    return reply.json() if reply.content else None


class Player:
    """Follows instructions, and otherwise plays without looking."""

    def __init__(self, web, key):
        self.web, self.key = web, key
        self.about = web.get("/api/about").json()
        self.do("view")

    @classmethod
    def join(cls, web, participant, **more):
        body = {"consent": True, "participant": participant, **more}
        return cls(web, web.post("/api/join", json=body).json()["key"])

    @property
    def trial(self):
        return self.view.get("trial")

    def do(self, route, body=None):
        self.view = ask(self.web, self.key, route, body)
        return self.view

    def move(self):
        trial, turn = self.trial, self.view["played"] % len(_WORDS)
        if trial["role"] == "speaker":
            message = [1 + turn, 2] if self.about["symbols"] else _WORDS[turn]
            return self.do("say", {"trial": trial["id"], "message": message})
        picks = [turn]
        if trial["kind"] != "game":
            picks = [int(number) - 1 for number in re.findall(r"\d+", trial["message"])]
        return self.do("pick", {"trial": trial["id"], "picks": picks})

    def step(self):
        if self.trial and self.trial["your_move"]:
            return self.move()
        return self.do("next", {"after": self.trial and self.trial["id"]})

    def play(self, until=lambda _: False):
        while self.view["stage"] != "over" and not until(self):
            self.step()
        return self

    def must_speak(self):
        return self.trial and self.trial["your_move"] and self.trial["role"] == "speaker"


def play_together(web, *participants):
    pair = [Player.join(web, participant) for participant in participants]
    while any(player.view["stage"] != "over" for player in pair):
        for player in pair:
            player.step()
        time.sleep(0.01)


def go_on(web, key):
    """The view that the player comes back to, and the one after their move. Then they finish."""
    player = Player(web, key)
    views = [_lasting(player.view), _lasting(player.move())]
    end = player.play().view
    return {"views": views, "end": {name: end[name] for name in ("played", "ending", "code")}}


def _lasting(view):
    """Without the clock, the stamp and the score; pictures are their mean colours."""
    trial = {key: value for key, value in view["trial"].items() if key != "seconds"}
    trial["pictures"] = list(map(_mean_colour, trial["pictures"]))
    return {"stage": view["stage"], "played": view["played"], "trial": trial}


def _mean_colour(url):
    with Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) as picture:
        return ImageStat.Stat(picture.convert("RGB")).mean
