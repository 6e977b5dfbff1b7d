"""The web application: its pages, its routes, and the housekeeping behind them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from signalry.core import SignalryError
from signalry.live.opening import Venue
from signalry.live.player_routes import add_player_routes
from signalry.live.refusal import RefusalError
from signalry.live.researcher_routes import add_researcher_routes
from signalry.live.sittings import Sittings
from signalry.live.training import Training

TICK = 0.5  # seconds
_STATIC = Path(__file__).with_name("static")
_PAGES = {"game.html": "/", "researcher.html": "/researcher"}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"default-src 'self'; img-src data:; base-uri 'none'"),
    (b"referrer-policy", b"no-referrer"),  # the page's address holds the participant's id
    (b"x-content-type-options", b"nosniff"),
]

_log = logging.getLogger(__name__)


def create_app(venue: Venue, token: str, clock: Callable[[], float] = time.time) -> FastAPI:
    sittings, training = Sittings(venue, clock), Training(venue.path, venue.environment)

    async def follow_rounds() -> None:
        rounds = await asyncio.to_thread(venue.store.rounds, sittings.opponents.round.number + 1)
        if rounds:
            await sittings.opponents.begin(rounds[-1])

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        chores = (sittings.timekeeper.settle_all, sittings.roster.notice_deletions, follow_rounds)
        stopping = asyncio.Event()
        tasks = [asyncio.create_task(_keep_doing(chore, stopping)) for chore in chores]
        yield
        stopping.set()  # a chore that was cancelled would leave its thread using the database
        await asyncio.wait(tasks)
        await training.stop()
        sittings.close()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.sittings = sittings
    app.add_middleware(_with_headers)
    app.add_exception_handler(RefusalError, _refuse)
    app.add_exception_handler(SignalryError, _refuse)
    add_player_routes(app, venue, sittings, clock)
    add_researcher_routes(app, venue, sittings, training, token)
    for file in _STATIC.iterdir():
        if file.suffix in _TYPES:
            app.add_route(_PAGES.get(file.name, f"/static/{file.name}"), _serving(file))
    return app


def _serving(file: Path) -> Callable[[Request], Awaitable[Response]]:
    content = file.read_bytes()

    async def respond(_: Request) -> Response:
        return Response(content, media_type=_TYPES[file.suffix])

    return respond


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RefusalError):
        return JSONResponse({"detail": str(error)}, error.status)
    _log.error("%s", error)  # it names files and hosts, so it is not for players
    detail = "The server cannot save your game just now."
    return JSONResponse({"detail": detail}, HTTPStatus.SERVICE_UNAVAILABLE)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        await app(scope, receive, sending)

    return wrapped


async def _keep_doing(chore: Callable[[], Awaitable[None]], stopping: asyncio.Event) -> None:
    """A fault, such as a database that is away, is told once and does not end the chore."""
    told = None
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), TICK)
            return
        try:
            await chore()
            told = None
        except Exception as error:
            if str(error) != told:
                _log.error("%s", error, exc_info=not isinstance(error, SignalryError))
            told = str(error)
