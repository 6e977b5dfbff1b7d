"""The routes of the researcher's page. All of them need the token."""

import asyncio
import secrets
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.experiments.people.results import accuracy, by_condition
from signalry.live.guards import Body, RequestError, bearer, read
from signalry.live.opening import ServedExperiment
from signalry.live.sessions import Sessions
from signalry.live.training import TrainingProcess

RECENT_TRIALS = 30
_TRIAL_KEYS = {"round", "purpose", "speaker", "listener", "system", "message", "outcome", "concept"}
_TRIAL_KEYS |= {"repetition"}
_PLAYER_KEYS = {"id", "participant", "joined", "code", "played", "score", "ending"}
_PLAYER_KEYS |= {"checks_passed", "checks_failed", "errors"}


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
        status = dict(training.status)  # read first, so that "done" never comes with the old round
        present = sum(map(sessions.timekeeper.is_present, sessions.registry.players))
        now = {"training": status, "present": present, "serving": sessions.models.round.number}
        now |= {"play_with": sessions.opponents()}
        return JSONResponse(await asyncio.to_thread(_overview, served) | now)

    @routes.post("/exclude", status_code=HTTPStatus.NO_CONTENT)
    async def exclude(request: Request) -> None:
        body = await read(request, Exclude)
        if not await asyncio.to_thread(served.store.exclude, body.player, body.excluded):
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such player.")

    @routes.post("/advance", status_code=HTTPStatus.NO_CONTENT)
    async def advance() -> None:
        study()
        training.start()

    @routes.post("/deploy", status_code=HTTPStatus.NO_CONTENT)
    async def deploy(request: Request) -> None:
        body, folder = await read(request, Deploy), study()
        from signalry.live import advancing

        try:
            await asyncio.to_thread(
                advancing.deploy, folder, served.store, body.system, body.version
            )
        except SignalryError as error:
            raise RequestError(HTTPStatus.CONFLICT, str(error)) from error

    app.include_router(routes)


def _overview(served: ServedExperiment) -> dict[str, Any]:
    store, config, study = served.store, served.study, None
    rounds, excluded = store.rounds(), store.player_ids(excluded=True)
    if config:
        from signalry.live import advancing  # it loads torch

        study = {
            "versions": {name: advancing.versions(config, rounds, name) for name in config.systems},
            "successes_needed": config.schedule.seed_trials + config.schedule.validation_trials,
        }
    rows: list[dict[str, Any]] = [
        {"system": system, "round": round, "role": role} | accuracy(counts)
        for (round, system, role), counts in by_condition(store.outcome_counts()).items()
    ]
    rows.sort(key=lambda row: (-row["round"], row["system"] or "~", row["role"] or ""))
    recent = reversed(store.trials(last=RECENT_TRIALS))
    return {
        "name": served.path.resolve().name,
        "rounds": [round.model_dump() for round in rounds],
        "study": study,
        "accuracy": rows,
        "recent": [{name: getattr(trial, name) for name in _TRIAL_KEYS} for trial in recent],
        "players": [
            player.model_dump(include=_PLAYER_KEYS) | {"excluded": player.id in excluded}
            for player in reversed(store.players())
        ],
    }
