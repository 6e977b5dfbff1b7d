"""Checks on requests: their size, their fields, their token and their rate."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import ClientDisconnect

MAX_BODY = 16_384  # bytes; the longest description, in emoji and escaped, has 6,000
BODY_SECONDS = 10
_MAX_CALLERS = 100_000


class RequestError(Exception):
    """A refused request. The message is shown to the player or the researcher."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def invalid(advice: str) -> RequestError:
    return RequestError(HTTPStatus.UNPROCESSABLE_ENTITY, advice)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


B = TypeVar("B", bound=Body)


async def read(request: Request, kind: type[B], limit: int = MAX_BODY) -> B:
    """Parses the body. Stops reading at the size limit, whatever length the request claims."""
    content = b""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                content += chunk
                if len(content) > limit:
                    raise RequestError(
                        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                        f"A request may have {limit:,} bytes.",
                    )
        return kind.model_validate_json(content)
    except (TimeoutError, ClientDisconnect):
        raise RequestError(HTTPStatus.REQUEST_TIMEOUT, "The request was cut off.") from None
    except ValidationError as error:
        first = error.errors()[0]
        field = first["loc"][0] if first["loc"] else "the request"
        raise RequestError(HTTPStatus.BAD_REQUEST, f"{field!s:.60}: {first['msg']}.") from None


def bearer(request: Request) -> str:
    """Keys travel in a header, never a cookie, so other sites cannot act in anyone's name."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not key:
        raise RequestError(HTTPStatus.UNAUTHORIZED, "This needs a token.")
    return key


class RateLimit:
    """A token bucket: each caller may make `burst` requests at once, then `rate` a second."""

    def __init__(self, *, rate: float, burst: int, clock: Callable[[], float]) -> None:
        self._rate, self._burst, self._clock = rate, burst, clock
        self._refilled_at: dict[str, float] = {}

    def spend(self, caller: str) -> None:
        now = self._clock()
        refilled_at = max(now, self._refilled_at.get(caller, now)) + 1 / self._rate
        if (refilled_at - now) * self._rate > self._burst + 0.5:
            raise RequestError(HTTPStatus.TOO_MANY_REQUESTS, "Too many requests; slow down.")
        if len(self._refilled_at) >= _MAX_CALLERS:
            self._refilled_at.clear()
        self._refilled_at[caller] = refilled_at
