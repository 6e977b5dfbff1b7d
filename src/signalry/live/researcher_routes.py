"""What the researcher's page may ask, all of it behind the token."""

import asyncio
import secrets
from http import HTTPStatus

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.live import advancing
from signalry.live.guards import Body, bearer, read
from signalry.live.opening import Venue
from signalry.live.overview import overview
from signalry.live.refusal import RefusalError
from signalry.live.sittings import Sittings
from signalry.live.training import Training


class Exclude(Body):
    player: str = Field(pattern=r"^[\w-]+$")
    excluded: bool


class Deploy(Body):
    system: str
    version: str


def add_researcher_routes(
    app: FastAPI, venue: Venue, sittings: Sittings, training: Training, token: str
) -> None:
    async def check_token(request: Request) -> None:
        if not secrets.compare_digest(bearer(request).encode(), token.encode()):
            raise RefusalError(HTTPStatus.UNAUTHORIZED, "That is not this server's token.")

    def study() -> StudyFolder:
        if venue.study is None:
            raise RefusalError(HTTPStatus.CONFLICT, "A run's agents do not learn from people.")
        return StudyFolder(venue.path)

    routes = APIRouter(prefix="/api/researcher", dependencies=[Depends(check_token)])

    @routes.get("/overview")
    async def show() -> Response:
        status = dict(training.status)  # first, so that "done" never comes with the old round
        present = sum(map(sittings.timekeeper.is_present, sittings.roster.players))
        now = {"training": status, "present": present, "serving": sittings.opponents.round.number}
        return JSONResponse(await asyncio.to_thread(overview, venue) | now)

    @routes.post("/exclude", status_code=HTTPStatus.NO_CONTENT)
    async def exclude(request: Request) -> None:
        body = await read(request, Exclude)
        if not await asyncio.to_thread(venue.store.exclude, body.player, body.excluded):
            raise RefusalError(HTTPStatus.NOT_FOUND, "There is no such player.")

    @routes.post("/advance", status_code=HTTPStatus.NO_CONTENT)
    async def advance() -> None:
        study()
        training.start()

    @routes.post("/deploy", status_code=HTTPStatus.NO_CONTENT)
    async def deploy(request: Request) -> None:
        body, folder = await read(request, Deploy), study()
        try:
            await asyncio.to_thread(
                advancing.deploy, folder, venue.store, body.system, body.version
            )
        except SignalryError as error:
            raise RefusalError(HTTPStatus.CONFLICT, str(error)) from error

    app.include_router(routes)
