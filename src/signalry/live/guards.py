"""Limits on what a request may be, and how often it may come."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import ClientDisconnect

from signalry.live.refusal import RefusalError

MAX_BODY = 16_384  # bytes; the longest description, in emoji and escaped, has 6,000
BODY_SECONDS = 10
_MOST_REMEMBERED = 100_000


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


B = TypeVar("B", bound=Body)


async def read(request: Request, kind: type[B]) -> B:
    """Stops reading at the limit, whatever length the request claims."""
    content = b""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                content += chunk
                if len(content) > MAX_BODY:
                    raise RefusalError(
                        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                        f"A request may have {MAX_BODY:,} bytes.",
                    )
        return kind.model_validate_json(content)
    except (TimeoutError, ClientDisconnect):
        raise RefusalError(HTTPStatus.REQUEST_TIMEOUT, "The request was cut off.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        field = fault["loc"][0] if fault["loc"] else "the request"
        raise RefusalError(HTTPStatus.BAD_REQUEST, f"{field!s:.60}: {fault['msg']}.") from None


def bearer(request: Request) -> str:
    """Keys travel in a header, never a cookie, so other sites cannot act in anyone's name."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not key:
        raise RefusalError(HTTPStatus.UNAUTHORIZED, "This needs a token.")
    return key


class RateLimit:
    """For each caller: `burst` requests at once, and then `rate` in a second."""

    def __init__(self, *, rate: float, burst: int, clock: Callable[[], float]) -> None:
        self._rate, self._burst, self._clock = rate, burst, clock
        self._rested_at: dict[str, float] = {}

    def spend(self, caller: str) -> None:
        now = self._clock()
        rested_at = max(now, self._rested_at.get(caller, now)) + 1 / self._rate
        if (rested_at - now) * self._rate > self._burst + 0.5:
            raise RefusalError(HTTPStatus.TOO_MANY_REQUESTS, "Too many requests; slow down.")
        if len(self._rested_at) >= _MOST_REMEMBERED:
            self._rested_at.clear()
        self._rested_at[caller] = rested_at
