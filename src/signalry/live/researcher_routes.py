"""The routes of the researcher's page. All of them need the token."""

import asyncio
import secrets
from http import HTTPStatus

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.people.players import FORMATS, player_file
from signalry.live.guards import Body, RequestError, bearer, read
from signalry.live.opening import ServedExperiment
from signalry.live.overview import answered_trials, overview
from signalry.live.sessions import Sessions
from signalry.live.training import TrainingProcess


class Exclude(Body):
    player: str = Field(pattern=r"^[\w-]+$")
    excluded: bool


class Deploy(Body):
    system: str
    version: str


def add_researcher_routes(
    app: FastAPI,
    served: ServedExperiment,
    sessions: Sessions,
    training: TrainingProcess,
    token: str,
) -> None:
    async def check_token(request: Request) -> None:
        if not secrets.compare_digest(bearer(request).encode(), token.encode()):
            raise RequestError(HTTPStatus.UNAUTHORIZED, "That is not this server's token.")

    def study() -> StudyFolder:
        if served.study is None:
            raise RequestError(HTTPStatus.CONFLICT, "No model here learns from people.")
        return StudyFolder(served.path)

    routes = APIRouter(prefix="/api/researcher", dependencies=[Depends(check_token)])

    @routes.get("/overview")
    async def show() -> Response:
        status = training.status  # read first, so that "done" never comes with the old round
        players = sessions.registry.players
        present = [players[name] for name in filter(sessions.timekeeper.is_present, players)]
        now = {
            "present": len(present),
            "queue": sum(player.queued and not player.ending for player in present),
            "under_way": [player.id for player in sessions.admission.under_way()],
            "serving": sessions.models.round.number,
            "play_with": sessions.opponents(),
        }
        return JSONResponse(await asyncio.to_thread(overview, served, status) | now)

    @routes.get("/files/{format}")
    async def download(format: str) -> Response:
        if format not in FORMATS:
            raise RequestError(HTTPStatus.NOT_FOUND, f"The files are {', '.join(FORMATS)}.")
        if format == "prolific" and not served.settings.bonus:
            raise RequestError(HTTPStatus.CONFLICT, "There is no bonus to pay; set live.bonus.")
        file = await asyncio.to_thread(player_file, served.store, format, served.settings.bonus)
        return JSONResponse(file._asdict())

    @routes.post("/exclude", status_code=HTTPStatus.NO_CONTENT)
    async def exclude(request: Request) -> None:
        body = await read(request, Exclude)
        if not await asyncio.to_thread(served.store.exclude, body.player, body.excluded):
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such player.")

    @routes.post("/advance", status_code=HTTPStatus.NO_CONTENT)
    async def advance(request: Request) -> None:
        study()
        counts = await asyncio.to_thread(served.store.outcome_counts)
        round = (await asyncio.to_thread(served.store.rounds))[-1].number
        # So that a request which is sent again, or from an old page, closes no second round.
        if request.query_params.get("round", str(round)) != str(round):
            raise RequestError(HTTPStatus.CONFLICT, "That round is no longer open.")
        training.start(round, answered_trials(counts))

    @routes.post("/deploy", status_code=HTTPStatus.NO_CONTENT)
    async def deploy(request: Request) -> None:
        body, folder = await read(request, Deploy), study()
        from signalry.live import advancing  # it loads torch

        try:
            await asyncio.to_thread(
                advancing.deploy, folder, served.store, body.system, body.version
            )
        except SignalryError as error:
            raise RequestError(HTTPStatus.CONFLICT, str(error)) from error

    app.include_router(routes)
